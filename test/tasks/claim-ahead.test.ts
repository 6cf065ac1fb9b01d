import { expect, test, vi } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { Executor } from "../../sidecar/execution/executor.js";
import { cleanUp } from "../support/cleanup.js";

test("a full agent claims ahead while its slot waits for a slow write, but not while it waits for a handler", () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  cleanUp(() => vi.useRealTimers());
  vi.advanceTimersByTime(1);
  const executor = new Executor({ capacity: 1, capabilities: [] }, { run: ({ result }) => result });
  cleanUp(() => executor.close());
  const awaitingClaim = (result) => {
    const job = { result, rank: 5, work: { priority: 5 }, begin() {}, report() {}, checkResult: (own) => own };
    executor.admit(job);
    return job;
  };
  for (let n = 0; n < 100; n++) executor.execute(awaitingClaim(Payload.NULL));

  const endless = awaitingClaim(new Promise(() => {}));
  vi.advanceTimersByTime(30);
  expect(executor.clearsSoon(0)).toBe(true);
  executor.execute(endless);
  vi.advanceTimersByTime(30);
  expect(executor.clearsSoon(0)).toBe(false);
});
