import { ANY_ADDRESS, subjects } from "../../protocol/subjects.js";
import { AUDIT_STREAM, BLOB_STREAM, INBOX_CONSUMER, INBOX_STREAM, INDEX_STREAM, sharedStreams } from "../layout.js";

export interface Grants {
  publish: string[];
  subscribe: string[];
}

/** The broker puts the user's name, which is its principal, in place of this. */
const PRINCIPAL = "{{name()}}";
const SELF = `${PRINCIPAL}.*`;
const ANY_PRINCIPAL = "*.*";
/** Where the broker takes answers to requests that came from another account. */
const FOREIGN_REPLIES = "_R_.>";

const api = (...tails: string[]) => tails.map((tail) => `$JS.API.${tail}`);

const read = (stream: string) => api(`STREAM.MSG.GET.${stream}`, `DIRECT.GET.${stream}`, `DIRECT.GET.${stream}.>`);

const consume = (stream: string) => [
  ...api(...["CREATE", "LIST", "NAMES"].map((verb) => `CONSUMER.${verb}.${stream}`)),
  ...api(...["CREATE", "INFO", "DELETE", "MSG.NEXT"].map((verb) => `CONSUMER.${verb}.${stream}.>`)),
];

const shared = sharedStreams();
const records = [...shared.flatMap((stream) => stream.subjects ?? []), subjects.event(">")];

const agent: Grants = {
  publish: [
    subjects.peer(ANY_ADDRESS, SELF),
    subjects.keeper(ANY_PRINCIPAL, SELF),
    subjects.query(ANY_PRINCIPAL, SELF),
    subjects.pool("*", SELF),
    subjects.gossip("*", SELF),
    subjects.registry("*", SELF),
    subjects.inbox(">"),
    ...records,
    "$JS.ACK.>",
    "$JS.FC.>",
    ...api("INFO", "STREAM.INFO.*", `STREAM.PURGE.${BLOB_STREAM}`),
    ...api(...["INFO", "MSG.NEXT"].map((verb) => `CONSUMER.${verb}.${INBOX_STREAM}.${INBOX_CONSUMER}`)),
    ...read(INDEX_STREAM),
    ...shared.flatMap(({ name }) => [...read(name), ...consume(name)]),
  ],
  subscribe: [
    subjects.peer(SELF, ANY_ADDRESS),
    subjects.keeper(PRINCIPAL, ANY_ADDRESS),
    subjects.query(PRINCIPAL, ANY_ADDRESS),
    subjects.pool("*", ANY_ADDRESS),
    subjects.gossip("*", ANY_ADDRESS),
    subjects.pulse(">"),
    subjects.index(">"),
    subjects.bell("reach.>"),
    `${subjects.inbox(PRINCIPAL)}.>`,
    ...records,
  ],
};

const gateway: Grants = {
  publish: [
    ...agent.publish,
    subjects.admin("*", SELF),
    FOREIGN_REPLIES,
    ...[INBOX_STREAM, AUDIT_STREAM].flatMap(read),
  ],
  subscribe: [
    ...agent.subscribe,
    ...(["call", "result"] as const).flatMap((verb) => [subjects.public(verb, ">"), subjects.client("*", verb, ">")]),
  ],
};

/** Whoever administers streams can reach every subject through them, so a list would only pretend to confine. */
const everything: Grants = { publish: [">"], subscribe: [">"] };

/** What each role may do in the mesh's own account. */
export const GRANTS = { agent, peer: agent, gateway, operator: everything, registry: everything };
