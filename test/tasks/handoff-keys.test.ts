import { expect, test } from "vitest";
import { newTask } from "../../protocol/task-machine.js";
import { Handoff } from "../../sidecar/tasks/handoff.js";

test("an offer is finished only by its own task's end, not by that of another submission of its key", async () => {
  const watch = {};
  const winner = { task: "the other submission's" };
  const handoff = new Handoff({ peers: { on() {}, send() {} }, store: { peek: async () => winner } }, watch);
  const task = newTask({ work: { message_id: "key", span_id: "own" } }, { pool: "p", reason: "" }, 0);
  const endedBy = (span_id) => {
    const offer = handoff.offer({ agent_id: "quick:t:1", incarnation: "1" }, task, "null");
    watch.onEnded({ id: "key", span_id, ok: true, quick: true }, "p");
    return offer;
  };
  expect(await endedBy("own")).toBe("finished");
  expect(await endedBy("other")).toBe(winner);
});
