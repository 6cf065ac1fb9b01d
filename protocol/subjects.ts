import { percentDecode, percentEncode } from "./escape.js";
import { instanceOf, serviceOf } from "./names.js";

/** One run of one process. Each start has a new incarnation. */
export interface Member {
  agent_id: string;
  incarnation: string;
}

/** Any text as one subject token. Colons and Chinese stay readable. */
export const toToken = (text: string): string => text.replace(/[\s\p{Cc}.*>%]/gu, percentEncode);

/** Reverses `toToken`, and reads a tag as clients write it in a subject. */
export const fromSubject = percentDecode;

/** Two tokens, `<type:domain>.<instance>`. Credentials are issued for a principal, whose instance may be `*`. */
export const principalOf = (agentId: string): string =>
  `${toToken(serviceOf(agentId))}.${toToken(instanceOf(agentId))}`;

/** Three tokens: the principal and the incarnation. */
export const addressOf = (member: Member): string => `${principalOf(member.agent_id)}.${member.incarnation}`;

const addresses = new WeakMap<Member, string>();

/** `addressOf` for a card, which is asked for it with every call. */
export function addressOfCard(card: Member): string {
  let address = addresses.get(card);
  if (!address) {
    address = addressOf(card);
    addresses.set(card, address);
  }
  return address;
}

/** Subjects that a member sends to end in its address. The broker checks it against the credentials. */
export function senderOf(subject: string): Member {
  const [service = "", instance = "", incarnation = ""] = subject.split(".").slice(-3);
  return { agent_id: `${fromSubject(service)}:${fromSubject(instance)}`, incarnation };
}

export const ANY_ADDRESS = "*.*.*";

/** Every subject in use. `from` and `to` are addresses. Pass wildcards to subscribe or to grant. */
export const subjects = {
  /** Prefix of a member's reply subjects. */
  inbox: (principal: string) => `_INBOX.${principal}`,

  /** Frames between two sidecars. */
  peer: (to: string, from: string) => `reach.peer.${to}.${from}`,
  /** Requests to whichever incarnations of an agent are alive, answered by their keepers. */
  keeper: (principal: string, from: string) => `reach.keeper.${principal}.${from}`,
  /** Requests that a sidecar passes on to its agent as `query_task`. */
  query: (principal: string, from: string) => `reach.query.${principal}.${from}`,
  /** Answered by the members of a pool that are taking work. */
  pool: (pool: string, from: string) => `reach.pool.${pool}.${from}`,
  /** To every sidecar: `announce`, `discover`, `backlog` and the like. */
  gossip: (topic: string, from: string) => `reach.gossip.${topic}.${from}`,

  /** To the registry: `register`, `heartbeat`, `leave` and the like. */
  registry: (verb: string, from: string) => `reach.registry.${verb}.${from}`,
  /** To the registry, from operators and gateways only. */
  admin: (verb: string, from: string) => `reach.admin.${verb}.${from}`,
  /** From the registry only: its heartbeat and its requests to sidecars. */
  pulse: (topic: string) => `reach.pulse.${topic}`,
  /** The index bucket's republished changes. */
  index: (key: string) => `reach.index.${key}`,

  task: (id: string) => `reach.task.${id}`,
  alias: (id: string) => `reach.alias.${id}`,
  run: (id: string) => `reach.run.${id}`,
  /** `level` is the priority, with the prefix `n` for nested work. */
  queue: (pool: string, level: string) => `reach.queue.${pool}.${level}`,
  chore: "reach.chore",
  timer: (name: string) => `reach.timer.${name}`,
  /** Where the task stream announces that it stored a message on `subject`. */
  bell: (subject: string) => `reach.bell.${subject.slice("reach.".length)}`,
  /** Counters for one delegation tree. */
  descendants: (root: string) => `reach.descendants.${root}`,
  spend: (root: string, unit: string) => `reach.spend.${root}.${unit}`,
  /** The instances that a session is bound to. */
  session: (id: string) => `reach.session.${id}`,
  trace: (traceId: string) => `reach.trace.${traceId}`,
  /** The ledger: every entry, and those of one trace. */
  usage: "reach.usage.*",
  usageOf: (traceId: string) => `reach.usage.${traceId}`,
  event: (topic: string) => `reach.event.${topic}`,

  /** The public subjects, as operators and plain clients write them. */
  public: (verb: PublicVerb, tail: string) => `reach.${verb}.${tail}`,
  /** Where the broker delivers a plain client's use of them, naming the client. */
  client: (name: string, verb: PublicVerb, tail: string) => `reach.client.${name}.${verb}.${tail}`,
} as const;

export type PublicVerb = "call" | "submit" | "result";
