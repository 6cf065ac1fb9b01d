import { readFileSync } from "node:fs";
import { parseInput, ReachError } from "../protocol/errors.js";
import { agentIdSchema, instanceOf, type MeshRole, meshId, roleOf, serviceOf } from "../protocol/names.js";
import { fromSubject } from "../protocol/subjects.js";
import { Authority } from "./identity/authority.js";
import { parseCreds } from "./identity/creds-file.js";
import { MeshFolder, nowInSeconds } from "./mesh-folder.js";
import { randomId } from "./random-id.js";

/** Where the mesh is. Without `dir`, what is left out comes from NATS_URL, NATS_CREDS, NATS_CA and REACH_DIR. */
export interface MeshLocation {
  dir?: string;
  /** One server, or several with commas between them. */
  natsUrl?: string;
  /** The path of a credentials file. */
  natsCreds?: string;
  /** The path of the certificate that the broker's own is signed with. */
  natsCa?: string;
}

/**
 * Who wants to connect. An agent id that ends in `:*` leaves the instance open: the credentials name it, or it is
 * made unique. A member that only calls takes the identity of its NATS_CREDS, if it has any, and else `role`.
 */
export type Applicant =
  { agentId: string } | { role: Extract<MeshRole, "operator" | "gateway" | "registry" | "peer">; name?: string };

/** All that a connection needs. Plain data, so that the keeper thread can be given one. */
export interface Ticket {
  /** The member's full id, which the credentials allow. */
  id: string;
  servers: string[];
  /** The text of a credentials file. */
  creds?: string;
  /** PEM texts. With this set, the connection must be encrypted. */
  tls?: { ca?: string; cert?: string; key?: string };
}

export async function obtainTicket(location: MeshLocation, applicant: Applicant): Promise<Ticket> {
  const env = location.dir ? {} : process.env;
  const folder = new MeshFolder(location.dir);
  const wanted =
    "agentId" in applicant ? checkAgentId(applicant.agentId) : meshId(applicant.role, applicant.name ?? "*");
  const url = location.natsUrl || env.NATS_URL;
  const servers = url ? parseServers(url) : folder.read().servers;
  const credsFile = location.natsCreds || env.NATS_CREDS;
  const caFile = location.natsCa || env.NATS_CA || (url && credsFile ? undefined : folder.caFile);
  const pems = {
    ca: readNamed("NATS_CA", caFile),
    cert: readNamed("NATS_CERT", env.NATS_CERT),
    key: readNamed("NATS_KEY", env.NATS_KEY),
  };
  const tls = pems.ca || pems.cert || servers.some((server) => server.startsWith("tls:")) ? pems : undefined;

  const creds = readNamed("NATS_CREDS", credsFile);
  if (creds !== undefined) return { id: idWithin(creds, `${credsFile}`, wanted), servers, creds, tls };
  const id = closeInstance(wanted);
  return { id, servers, creds: folder.exists ? new Authority(folder.secret()).mint(id).creds : undefined, tls };
}

const closeInstance = (id: string): string => id.replace(/:\*$/, `:${randomId(8)}`);

function checkAgentId(id: string): string {
  parseInput(agentIdSchema, closeInstance(id), `The agent id "${id}"`);
  if (roleOf(id) === "agent") return id;
  const problem = `The agent id "${id}" is reserved: ids that start with ${serviceOf(id)}: belong to the mesh itself.`;
  throw new ReachError("INVALID_INPUT", `${problem} Choose another type or domain.`);
}

function parseServers(list: string): string[] {
  const servers = list.split(/[\s,]+/).filter(Boolean);
  // The text is not quoted in the error, because it might hold a password.
  if (
    servers.length > 0 &&
    servers.every((server) => /^((nats|tls):\/\/)?(\[[\w:]+\]|[\w.-]+)(:\d+)?\/?$/.test(server))
  ) {
    return servers.map((server) => server.replace(/\/$/, ""));
  }
  const form = "Write it like nats://host:4222, with commas between servers, and put credentials in NATS_CREDS.";
  throw new ReachError("SETUP", `NATS_URL is not a NATS address. ${form}`);
}

function readNamed(variable: string, path: string | undefined): string | undefined {
  if (!path) return undefined;
  if (path.includes("-----")) {
    throw new ReachError("SETUP", `${variable} holds a file's content. Save that to a file, and give its path.`);
  }
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new ReachError("SETUP", `${variable} names ${path}, which cannot be read (${code}). Check path and owner.`);
  }
}

/** The id to use with these credentials. The broker would accept them under any id, then drop what is sent. */
function idWithin(creds: string, file: string, wanted: string): string {
  const { name, exp } = parseCreds(creds, `NATS_CREDS (${file})`);
  const held = name.split(".").map(fromSubject).join(":");
  const refuse = (problem: string) => {
    const holder = roleOf(wanted) === "agent" ? `agent '${wanted}'` : roleOf(wanted);
    const fix = `Make fitting ones with \`agent-reach creds issue ${holder}\`.`;
    return new ReachError("UNAUTHORIZED", `The credentials in ${file} ${problem}. ${fix}`);
  };
  if (exp !== undefined && exp <= nowInSeconds()) throw refuse(`expired at ${new Date(exp * 1000).toISOString()}`);
  if (!agentIdSchema.safeParse(closeInstance(held)).success) throw refuse("were not issued by agent-reach");
  if (roleOf(held) === "client") throw refuse("are a plain client's, which work only on the public NATS subjects");
  if (roleOf(wanted) === "operator" || roleOf(wanted) === "gateway") return closeInstance(held);
  // An operator's grants cover every id.
  if (roleOf(held) === "operator") return closeInstance(wanted);
  if (serviceOf(held) === serviceOf(wanted)) {
    if (instanceOf(held) === "*") return closeInstance(wanted);
    if (instanceOf(wanted) === "*" || held === wanted) return held;
  }
  throw refuse(`are for ${held}, not ${wanted}`);
}
