import { setTimeout as sleep } from "node:timers/promises";
import { editionOf, PeerBook, type PeerStatus } from "../../broker/federation/peer-book.js";
import { createLog, type Logger } from "../../broker/log.js";
import type { MeshLocation } from "../../broker/ticket.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { waitUntil } from "../wait-until.js";
import { Bridge } from "./bridge.js";

const LOOK_EVERY = 250;
const RETRY_AFTER = 2000;
/** A command that asks whether the bridges run holds their lock for a moment. */
const LOCK_PATIENCE = 500;

export interface FederationOptions {
  location?: MeshLocation;
  logLevel?: string;
}

/** Keeps one bridge running for each peer in the mesh folder, and follows changes there. */
export class Federation {
  readonly #book: PeerBook;
  readonly #options: FederationOptions;
  readonly #log: Logger;
  readonly #closed = new AbortController();
  /** For each peer, the loop that keeps its bridge. */
  readonly #loops = new Map<string, Promise<void>>();
  readonly #statuses = new Map<string, PeerStatus>();
  readonly #running: Promise<void>;
  #reported = "";

  private constructor(book: PeerBook, options: FederationOptions, unlock: () => void) {
    this.#book = book;
    this.#options = options;
    this.#log = createLog({ part: "federation" }, options.logLevel);
    this.#running = this.#run().finally(unlock);
  }

  static async start(options: FederationOptions = {}): Promise<Federation> {
    const book = new PeerBook(options.location?.dir);
    let held = book.tryServing();
    await waitUntil(() => {
      if (typeof held !== "function") held = book.tryServing();
      return typeof held === "function";
    }, LOCK_PATIENCE);
    if (typeof held === "function") return new Federation(book, options, held);
    throw new ReachError("SETUP", `Process ${held} already runs the bridges of ${book.folder.dir}. One is enough.`);
  }

  close(): Promise<void> {
    this.#closed.abort();
    return this.#running;
  }

  async #run(): Promise<void> {
    do {
      try {
        for (const name of this.#book.names()) if (!this.#loops.has(name)) this.#loops.set(name, this.#keep(name));
        const statuses = [...this.#statuses.values()];
        if (JSON.stringify(statuses) !== this.#reported) this.#book.report(statuses);
        this.#reported = JSON.stringify(statuses);
      } catch (error) {
        this.#log.error({ err: error }, "The folder of peers cannot be used");
        await this.#pause(RETRY_AFTER);
      }
    } while (await this.#pause(LOOK_EVERY));
    await Promise.all(this.#loops.values());
  }

  /** Runs until the peer is removed. */
  async #keep(name: string): Promise<void> {
    let bridge: Bridge | undefined;
    for (let pause = 0; await this.#pause(pause); ) {
      let edition = "";
      try {
        const peer = this.#book.read(name);
        edition = editionOf(peer);
        if (bridge && JSON.stringify(bridge.peer.link) !== JSON.stringify(peer.link)) break;
        bridge ??= await Bridge.start(this.#book, peer, this.#options);
        bridge.peer = peer;
        this.#statuses.set(name, bridge.status);
        pause = LOOK_EVERY;
      } catch (error) {
        // A record that is gone or unreadable grants nothing.
        if (bridge || (edition === "" && ReachError.from(error).code === "NOT_FOUND")) break;
        const problem = messageOf(error);
        if (problem !== this.#statuses.get(name)?.problem) this.#log.error({ peer: name }, problem);
        this.#statuses.set(name, { name, edition, linked: false, imports: [], problem });
        pause = RETRY_AFTER;
      }
    }
    await bridge
      ?.close(this.#closed.signal.aborted ? undefined : 0)
      .catch((error: unknown) => this.#log.error({ peer: name, err: error }, "A bridge did not stop cleanly"));
    this.#statuses.delete(name);
    this.#loops.delete(name);
  }

  /** False once closed. */
  #pause(ms: number): Promise<boolean> {
    return sleep(ms, true, { signal: this.#closed.signal }).catch(() => false);
  }
}
