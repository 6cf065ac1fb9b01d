import { setTimeout as sleep } from "node:timers/promises";
import { LeafNode } from "../../broker/federation/leaf-node.js";
import { editionOf, type Peer, type PeerBook, type PeerStatus } from "../../broker/federation/peer-book.js";
import type { MeshLocation } from "../../broker/ticket.js";
import { AGENT_DEFAULTS, type AgentSpec } from "../../protocol/card.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { isPeer, meshId } from "../../protocol/names.js";
import { Payload } from "../../protocol/payload.js";
import { CallJob } from "../calls/call-job.js";
import type { Attempt, Link } from "../links/link.js";
import { Sidecar } from "../sidecar.js";
import { TaskJob } from "../tasks/task-job.js";
import { waitUntil } from "../wait-until.js";
import { Channel, type Handlers, LinkLost } from "./channel.js";
import { linkDown } from "./crossing.js";
import { Exports } from "./exports.js";
import { Imports } from "./imports.js";
import { callRemotely } from "./remote-call.js";
import { RemoteTasks } from "./remote-tasks.js";
import { ServedCalls } from "./served-calls.js";
import { ServedTasks } from "./served-tasks.js";

/** Shorter than a leaf node's pause before it dials again, so that no break goes unnoticed. */
const HEARTBEAT = 250;
/** A link that is not closed but silent is down after two of these. */
const HELLO_TIMEOUT = 1500;
/** Work in the other mesh at once. The rest waits here, in order of priority. */
const CAPACITY = 256;
/** Within what `up` and Kubernetes allow a process. */
const STOP_GRACE = 20_000;

const plain = <Body>(body: Body) => ({ body, payloads: [] });

/**
 * Another mesh as a member of this one, with the id `peer:mesh:<name>`. It offers what the peer exports, and sends
 * the peer's requests under that same id.
 */
export class Bridge {
  readonly #sidecar: Sidecar;
  readonly #leaf: LeafNode;
  readonly #channel: Channel;
  readonly #exports: Exports;
  readonly #imports: Imports;
  readonly #calls: ServedCalls;
  readonly #remoteTasks: RemoteTasks;
  #peer: Peer;
  #linked = false;
  #problem: string | undefined;
  #logged = "";
  #callsOut = 0;
  #closing = false;

  private constructor(sidecar: Sidecar, spec: AgentSpec, leaf: LeafNode, peer: Peer) {
    const channel = new Channel(leaf.nc, leaf.sides);
    this.#sidecar = sidecar;
    this.#leaf = leaf;
    this.#channel = channel;
    this.#peer = peer;
    this.#exports = new Exports(sidecar.directory, sidecar.id);
    this.#exports.list = peer.exports;
    this.#imports = new Imports(sidecar, spec);
    this.#calls = new ServedCalls(sidecar, this.#exports);
    this.#remoteTasks = new RemoteTasks({ sidecar, channel, isLinked: () => this.#linked });
    channel.serve(this.#handlers(new ServedTasks(sidecar, this.#exports)));
    void this.#watch();
  }

  static async start(book: PeerBook, peer: Peer, options: { location?: MeshLocation; logLevel?: string }) {
    let bridge: Bridge | undefined;
    let firstProblem: string | undefined;
    const leaf = await LeafNode.start(book, peer, (problem) => {
      if (bridge) bridge.#complain(problem);
      else firstProblem = problem;
    });
    // It starts with no capabilities, so its pool is the same whatever the peer comes to export.
    const spec: AgentSpec = {
      ...AGENT_DEFAULTS,
      agent_id: meshId("peer", peer.name),
      description: `The mesh "${peer.name}".`,
      capacity: CAPACITY,
      capabilities: [],
    };
    const link: Link = {
      resumes: true,
      probe: async () => (bridge ? bridge.#linked && !bridge.#closing : false),
      run: (attempt) => (bridge ? bridge.#run(attempt) : Promise.reject(linkDown(spec.agent_id))),
    };
    try {
      bridge = new Bridge(await Sidecar.start({ ...options, role: "peer", agent: { spec, link } }), spec, leaf, peer);
      if (firstProblem) bridge.#complain(firstProblem);
      return bridge;
    } catch (error) {
      await leaf.close();
      throw error;
    }
  }

  get peer(): Peer {
    return this.#peer;
  }

  /** Only the exports may differ. */
  set peer(peer: Peer) {
    this.#peer = peer;
    this.#exports.list = peer.exports;
  }

  get status(): PeerStatus {
    const [peer, linked] = [this.#peer, this.#linked && this.#sidecar.ready];
    return { name: peer.name, edition: editionOf(peer), linked, imports: this.#imports.names, problem: this.#problem };
  }

  /** Calls get `grace` to finish. Tasks need none: they go on in their mesh, and the next start picks them up. */
  async close(grace = STOP_GRACE): Promise<void> {
    this.#closing = true;
    await waitUntil(() => this.#callsOut === 0 && this.#calls.idle, grace);
    this.#calls.cancelAll();
    await this.#sidecar.close(0);
    await this.#leaf.close();
  }

  #run(attempt: Attempt): Promise<Payload> {
    if (this.#closing) throw linkDown(this.#sidecar.id);
    if (isPeer(attempt.envelope.source_agent)) {
      throw new ReachError("FORBIDDEN", "Work from another mesh is not passed on to a third.");
    }
    if (attempt instanceof TaskJob) return this.#remoteTasks.run(attempt);
    if (!(attempt instanceof CallJob && this.#linked)) throw linkDown(this.#sidecar.id);
    this.#callsOut++;
    return callRemotely(this.#sidecar, this.#channel, attempt).finally(() => this.#callsOut--);
  }

  #handlers(tasks: ServedTasks): Handlers {
    const calls = this.#calls;
    const done = () => plain({});
    return {
      hello: async (known) => {
        const { edition, offers } = this.#exports.current;
        const ready = this.#sidecar.broker.connected;
        return plain({ ready, edition, offers: known.edition === edition ? undefined : offers });
      },
      call: async (request, input = Payload.NULL) => {
        if (!this.#closing) return calls.start(request, input);
        throw new ReachError("AGENT_UNAVAILABLE", "The bridge is stopping. Try again shortly.", { notStarted: true });
      },
      follow_call: ({ id }) => calls.follow(id),
      cancel_call: async ({ id }) => {
        calls.cancel(id);
        return done();
      },
      inspect: ({ id }) => this.#whileOpen(tasks.inspect(id)).then(plain),
      submit: (request, input = Payload.NULL) => this.#whileOpen(tasks.submit(request, input)).then(done),
      follow_task: (request) => this.#whileOpen(tasks.follow(request)),
      answer: (request, answer = Payload.NULL) => this.#whileOpen(tasks.answer(request, answer)).then(done),
      cancel_task: ({ id }) => this.#whileOpen(tasks.cancel(id)).then(done),
    };
  }

  /** An error that comes of this side's shutdown or outage must not read as the task's own. */
  #whileOpen<T>(pending: Promise<T>): Promise<T> {
    return pending.catch((error: unknown) => {
      if (error instanceof ReachError && !this.#closing) throw error;
      throw new ReachError("BROKER_UNAVAILABLE", `The task cannot be reached now: ${messageOf(error)}`);
    });
  }

  async #watch(): Promise<void> {
    const channel = this.#channel;
    let answered = false;
    for (let silences = 0; !this.#leaf.nc.isClosed(); await sleep(HEARTBEAT)) {
      const askedAt = performance.now();
      try {
        const { body } = await channel.ask("hello", { edition: this.#imports.edition }, undefined, HELLO_TIMEOUT);
        if (body.offers) this.#imports.replace(body.edition, body.offers);
        silences = 0;
        answered = true;
        this.#setLinked(body.ready);
        this.#problem = body.ready ? undefined : "The other mesh's broker is down.";
      } catch (error) {
        if (error instanceof LinkLost) {
          // One timeout may be this process's own stall, and a busy link still brings other messages.
          silences = channel.heardAt > askedAt ? 0 : silences + 1;
          if (!error.unsent && silences < 2) continue;
          if (answered) this.#dropConversations();
          answered = false;
        } else if (ReachError.from(error).code === "BUSY") continue;
        else this.#complain(messageOf(error));
        this.#setLinked(false);
      }
    }
    this.#linked = false;
  }

  #dropConversations(): void {
    this.#channel.abandonRequests();
    this.#calls.cancelAll();
  }

  #setLinked(linked: boolean): void {
    if (linked === this.#linked || this.#closing) return;
    this.#linked = linked;
    if (linked) this.#sidecar.log.info("The link to the other mesh is up");
    else this.#sidecar.log.warn("The link to the other mesh is down");
  }

  #complain(problem: string): void {
    // A dialler meets the same problem every second, each time from another port.
    const gist = problem.replace(/\d+/g, "");
    if (gist !== this.#logged) this.#sidecar.log.warn({ problem }, "Trouble on the link");
    this.#logged = gist;
    this.#problem = problem;
  }
}
