import { expect, test } from "vitest";
import { newTask } from "../../protocol/task-machine.js";
import { Handover } from "../../sidecar/tasks/handover.js";

test("an offer is finished only by its own task's end, not by that of another submission of its key", async () => {
  const watch = {};
  const winner = { task: "the other submission's" };
  const handover = new Handover(
    { peers: { on() {}, send() {} }, store: { onCreate() {}, peek: async () => winner } },
    watch,
  );
  const task = newTask({ work: { message_id: "key", span_id: "own" } }, { pool: "p", reason: "" }, 0);
  const endedBy = (span_id) => {
    const offer = handover.offer({ agent_id: "quick:t:1", incarnation: "1" }, task, "null");
    watch.onEnded({ id: "key", span_id, ok: true, quick: true }, "p");
    return offer;
  };
  expect(await endedBy("own")).toBe("finished");
  expect(await endedBy("other")).toBe(winner);
});
