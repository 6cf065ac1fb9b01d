import type { Blobs } from "../broker/blobs.js";
import type { BrokerClock } from "../broker/clock.js";
import type { Broker } from "../broker/connection.js";
import type { Logger } from "../broker/log.js";
import type { TaskStore } from "../broker/task-store.js";
import type { Settings } from "../protocol/settings.js";
import type { Member } from "../protocol/subjects.js";
import type { Ledger } from "./ledger.js";
import type { Observer } from "./observe/observer.js";
import type { Peers } from "./peers.js";
import type { Directory } from "./routing/directory.js";
import type { Router } from "./routing/router.js";

/** What the parts of one sidecar share. */
export interface Context {
  readonly self: Member;
  readonly address: string;
  readonly log: Logger;
  readonly settings: Settings;
  readonly broker: Broker;
  readonly clock: BrokerClock;
  readonly blobs: Blobs;
  readonly store: TaskStore;
  readonly ledger: Ledger;
  readonly observer: Observer;
  readonly peers: Peers;
  readonly directory: Directory;
  readonly router: Router;
  /** Aborts when the sidecar has stopped. */
  readonly closed: AbortSignal;
}
