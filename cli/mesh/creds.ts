import { agentHolder, issue, saveAccounts, stateOf } from "../../broker/identity/credentials.js";
import { pushAccounts } from "../../broker/identity/push.js";
import { type Issued, MeshFolder, nowInSeconds } from "../../broker/mesh-folder.js";
import { positiveDurationSchema } from "../../protocol/duration.js";
import { messageOf, parseInput, ReachError } from "../../protocol/errors.js";
import { instanceOf, type MeshRole, meshId, roleOf, serviceOf } from "../../protocol/names.js";
import { printJson, printTable } from "../output.js";
import { natsContext, shellWord } from "./hints.js";

function holderOf(role: MeshRole | "agent", name: string | undefined): string {
  if (name !== undefined) return role === "agent" ? agentHolder(name) : meshId(role, name);
  if (role === "gateway" || role === "registry" || role === "peer") return meshId(role, "*");
  const example = role === "agent" ? "writer:content" : "alice";
  throw new ReachError("INVALID_INPUT", `The name is missing. Give one, as in \`creds issue ${role} ${example}\`.`);
}

/** Fails for a folder with no mesh, before anything is written into it. */
function openFolder(): MeshFolder {
  const folder = new MeshFolder();
  folder.read();
  return folder;
}

/** A change must reach a broker that may be running. One that `up` starts later reads it from the folder. */
async function deliver(folder: MeshFolder): Promise<void> {
  const release = folder.read().made_by === "up" && folder.tryLock("broker");
  if (typeof release === "function") return release();
  await pushAccounts(folder).catch((error: unknown) => {
    const problem = "The change is recorded but not in force; run `agent-reach creds push` once the broker is back.";
    throw new ReachError(ReachError.from(error).code, `${problem} ${messageOf(error)}`);
  });
}

const timeOf = (seconds?: number) => (seconds === undefined ? undefined : new Date(seconds * 1000).toISOString());

const describe = (issued: Issued) => ({
  ...issued,
  role: roleOf(issued.id),
  state: stateOf(issued),
  issued_at: timeOf(issued.issued_at),
  expires_at: timeOf(issued.expires_at),
  revoked_at: timeOf(issued.revoked_at),
});

export async function issueCreds(
  role: MeshRole | "agent",
  name: string | undefined,
  { out, expires, json }: { out?: string; expires?: string; json?: boolean },
): Promise<void> {
  const id = holderOf(role, name);
  const ms = parseInput(positiveDurationSchema.optional(), expires, "--expires");
  const folder = openFolder();
  const issued = await folder.exclusively(async () => {
    const record = folder.read();
    const issued = issue(folder, record, id, { out, ms });
    saveAccounts(folder, record);
    if (role === "client") await deliver(folder);
    return issued;
  });
  if (json) return printJson(describe(issued));
  console.log(`Issued credentials for ${id}. Use them with:`);
  if (role === "client" || role === "operator") {
    return console.log(`  ${natsContext(`agent-reach-${instanceOf(id)}`, folder, issued.file)}`);
  }
  const variables = { NATS_URL: folder.read().servers.join(","), NATS_CREDS: issued.file, NATS_CA: folder.caFile };
  const given = Object.entries(variables).flatMap(([key, value]) => (value ? `${key}=${shellWord(value)}` : []));
  console.log(`  export ${given.join(" ")}`);
}

export function listCreds({ json }: { json?: boolean }): void {
  const all = new MeshFolder().read().issued.map(describe);
  const rows = all.map((one) => [one.id, one.role, one.state, one.issued_at, one.expires_at, one.key]);
  if (json) printJson({ credentials: all });
  else printTable(["ID", "ROLE", "STATE", "ISSUED", "EXPIRES", "KEY"], rows);
}

export async function revokeCreds(holder: string): Promise<void> {
  const folder = openFolder();
  const isNamed = ({ id, key }: Issued) =>
    [key, id, instanceOf(id) === "*" ? serviceOf(id) : roleOf(id) !== "agent" && instanceOf(id)].includes(holder);
  await folder.exclusively(async () => {
    const record = folder.read();
    const named = record.issued.filter(isNamed);
    const ids = [...new Set(named.map(({ id }) => id))];
    if (ids.length === 0) {
      throw new ReachError("NOT_FOUND", `No credentials were issued for "${holder}". See \`agent-reach creds list\`.`);
    }
    if (ids.length > 1) throw new ReachError("INVALID_INPUT", `"${holder}" fits ${ids.join(" and ")}. Name one.`);
    for (const issued of named) issued.revoked_at ??= nowInSeconds();
    saveAccounts(folder, record);
    await deliver(folder);
    for (const { id, key } of named) console.log(`Revoked ${id} (${key}).`);
  });
}

export async function pushCreds(): Promise<void> {
  const folder = openFolder();
  await folder.exclusively(async () => {
    saveAccounts(folder, folder.read());
    await pushAccounts(folder);
  });
  console.log("The broker has the current accounts.");
}
