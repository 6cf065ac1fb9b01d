// An embedded agent in a process of its own. Its payload says what to do; it prints a line for each step.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "agent-reach";

const { capabilities, clockSkew, ...options } = JSON.parse(process.argv[2]);
if (clockSkew) {
  const RealDate = Date;
  globalThis.Date = class extends RealDate {
    constructor(...given) {
      super(...(given.length > 0 ? given : [RealDate.now() + clockSkew]));
    }
    static now = () => RealDate.now() + clockSkew;
  };
}

const released = new Promise((resolve) => process.on("SIGUSR2", resolve));

async function handler(input, ctx) {
  const { attempt } = ctx.envelope;
  console.log(`start ${input.name} ${attempt}`);
  const plan = { ...input, ...(attempt > 1 ? input.later : {}) };
  ctx.signal.addEventListener("abort", () => console.log(`abort ${input.name} ${ctx.signal.reason.code}`));
  if (plan.die) process.kill(process.pid, "SIGKILL");
  for (let at = 0; at < (plan.chunks ?? 0); at++) await ctx.emit(at);
  if (plan.block) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, plan.block);
  if (plan.sleep) await sleep(plan.sleep);
  if (plan.hold) await released;
  if (plan.lastChunk) await ctx.emit(`${plan.lastChunk} from ${options.agentId}`);
  const answers = plan.ask && (await Promise.all(plan.ask.map((question) => ctx.ask(question))));
  const nested = plan.call && (await ctx.call(plan.call, { name: `${input.name}.nested` }));
  console.log(`end ${input.name} ${attempt}`);
  return { name: input.name, agent: options.agentId, attempt, answers, nested };
}

const offers = Object.entries(capabilities).map(([name, terms]) => [name, { ...terms, handler }]);
await connect({ ...options, capabilities: Object.fromEntries(offers) });
console.log("ready");
