import { cue, type Story } from "../story.js";

const BACKLOG = 50;
let started = 0;

export const priority: Story = {
  title: "Urgent work goes first",
  agents: {
    renderer: {
      capacity: 1,
      capabilities: {
        async render(input, ctx) {
          const place = ++started;
          if (input?.slow) await Promise.all([cue(), ctx.emit("rendering")]);
          return { place };
        },
      },
    },
  },
  async tell({ mesh, cast, say, check }) {
    const renderer = await cast.agent("renderer");
    const slow = await mesh.submit("render", { slow: true }, { priority: "low" });
    for await (const event of slow.events()) if (event.type === "chunk") break;
    say(`${renderer} has one slot, and a slow task is in it`);

    const submitLow = (_: unknown, page: number) => mesh.submit("render", { page }, { priority: "low" });
    const backlog = await Promise.all(Array.from({ length: BACKLOG }, submitLow));
    const urgent = await mesh.submit("render", { page: "cover" }, { priority: "high" });
    say(`${BACKLOG} low tasks queue behind it, and then a high one`);
    // The cue bypasses the broker, and could overtake the news of the urgent task. A ping travels behind that news.
    await mesh.ping(renderer.id);
    renderer.cue();

    const [first, next] = await Promise.all([slow, urgent, ...backlog].map((task) => task.result()));
    check(next.place === first.place + 1, `The urgent task started next, ahead of all ${BACKLOG}`);
  },
};
