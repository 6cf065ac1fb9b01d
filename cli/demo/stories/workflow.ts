import { setTimeout as sleep } from "node:timers/promises";
import type { Context, Json } from "../../../sdk/index.js";
import { cue, type Story } from "../story.js";

/** In the demo's file, `held` makes the first two steps wait until the story has seen both at work. */
const COMPLAINT = `
name: answer-complaint
steps:
  customer:
    capability: customer.profile
    input: { id: "\${input.customer}", held: true }
  tone:
    capability: sentiment.scan
    input: { text: "\${input.complaint}", held: true }
  answer:
    capability: reply.draft
    needs: [customer, tone]
    input: { profile: "\${steps.customer}", mood: "\${steps.tone.mood}" }
output: \${steps.answer.text}
`;

/** Stands in for the time that a database or a model takes. */
const work = (input: Json, ctx: Context) => (input?.held ? Promise.all([cue(), ctx.emit("working")]) : sleep(300));

export const workflow: Story = {
  title: "A workflow, with no orchestrator",
  agents: {
    crm: {
      capabilities: {
        async "customer.profile"(input, ctx) {
          await work(input, ctx);
          return { id: input?.id, name: "Li Na", tier: "gold" };
        },
        "reply.draft": (input) => ({
          text: `Dear ${input?.profile?.name ?? "customer"}, ${input?.mood === "angry" ? "we are sorry" : "thank you"}. We are on it.`,
        }),
      },
    },
    analyst: {
      capabilities: {
        async "sentiment.scan"(input, ctx) {
          await work(input, ctx);
          return { mood: /thank|谢谢/i.test(String(input?.text)) ? "pleased" : "angry" };
        },
      },
    },
  },
  async tell({ mesh, cast, say, check }) {
    const agents = await Promise.all([cast.agent("crm"), cast.agent("analyst")]);
    const run = await mesh.run(COMPLAINT, { customer: "c-42", complaint: "My parcel is a week late!" });
    say("A run starts: look up the customer, read the complaint's tone, then draft an answer from both");

    const first = (await run.inspect()).steps.flatMap(({ task_id }) => (task_id ? mesh.task(task_id) : []));
    for (const task of first) for await (const event of task.events()) if (event.type === "chunk") break;
    const running = (await run.inspect()).steps.filter(({ state }) => state === "running");
    check(running.length === 2, `The first two steps are at work at once, on ${agents.join(" and ")}`);
    for (const agent of agents) agent.cue();

    const answer = await run.result();
    check(answer === "Dear Li Na, we are sorry. We are on it.", `The third step joined their results: "${answer}"`);
  },
};
