import { cue, type Story } from "../story.js";

export const takeover: Story = {
  title: "A task outlives its agent",
  agents: {
    transcriber: {
      capabilities: {
        transcribe: {
          idempotent: true,
          async handler(input, { emit, envelope }) {
            if (input?.slow) await Promise.all([cue(), emit(envelope.target_agent)]);
            return { text: "The quick brown fox" };
          },
        },
      },
    },
  },
  async tell({ mesh, cast, say, check }) {
    const replicas = await Promise.all([cast.agent("transcriber"), cast.agent("transcriber")]);
    const task = await mesh.submit("transcribe", { slow: true });
    say(`Two replicas offer transcribe, which is declared idempotent. Task ${task.id} is stored`);

    let killed: string | undefined;
    for await (const event of task.events()) {
      const worker = replicas.find(({ id }) => event.type === "chunk" && id === event.chunk);
      if (!worker) continue;
      if (killed) {
        say(`${worker} starts it again`);
        worker.cue();
      } else {
        say(`${worker} is midway through it, and gets SIGKILL. Its lease runs out…`);
        killed = worker.id;
        await worker.kill();
      }
    }
    const { state, agent, attempt } = await task.status();
    check(state === "completed" && agent !== killed, `${agent} took it over and completed it, on attempt ${attempt}`);
  },
};
