// Issuing and revoking. Callers hold the folder exclusively, change the record, and then save it.
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ReachError } from "../../protocol/errors.js";
import { isIdPart, roleOf } from "../../protocol/names.js";
import { type Issued, type MeshFolder, type MeshRecord, nowInSeconds } from "../mesh-folder.js";
import { accountsConfig } from "../nats-config.js";
import { writePrivateFile } from "../private-file.js";
import { Authority } from "./authority.js";
import { parseCreds } from "./creds-file.js";

export function stateOf({ revoked_at, expires_at }: Issued): "active" | "revoked" | "expired" {
  if (revoked_at !== undefined) return "revoked";
  return expires_at !== undefined && expires_at <= nowInSeconds() ? "expired" : "active";
}

/** The name goes into grants as it is, so a wildcard in the wrong place would widen them. */
function checkHolder(id: string): void {
  const parts = id.split(":");
  const mayBeOpen = roleOf(id) !== "client";
  if (parts.length === 3 && parts.every((part, at) => isIdPart(part) || (at === 2 && part === "*" && mayBeOpen)))
    return;
  throw new ReachError(
    "INVALID_INPUT",
    `"${id}" cannot hold credentials. An id is type:domain:instance, and a name or a part of an id is 1 to 64 letters, digits or _ . @ -.`,
  );
}

/** The id for an agent's credentials. `type:domain` covers every instance. */
export function agentHolder(name: string): string {
  const id = name.split(":").length === 2 ? `${name}:*` : name;
  checkHolder(id);
  if (roleOf(id) === "agent") return id;
  throw new ReachError("INVALID_INPUT", `"${name}" is reserved for the mesh itself. Choose another type or domain.`);
}

function placeCaBeside(folder: MeshFolder, file: string): void {
  if (folder.caFile) copyFileSync(folder.caFile, join(dirname(file), "ca.pem"));
}

/** Each holder has a folder, which is all that its machine or container needs. */
function credsPath(folder: MeshFolder, id: string): string {
  const parts = id.split(":").filter((part, at) => part !== "*" && (at !== 1 || roleOf(id) === "agent"));
  return folder.path("creds", parts.join("_"), "nats.creds");
}

/** The credentials in `file`, if they were issued here and still work. */
function activeIn(record: MeshRecord, file: string): Issued | undefined {
  if (!existsSync(file)) return undefined;
  const { publicKey } = parseCreds(readFileSync(file, "utf8"), `${file} is in the way: it`).key;
  const issued = record.issued.find(({ key }) => key === publicKey);
  if (!issued) throw new ReachError("CONFLICT", `${file} holds another mesh's credentials. Move it, or use --out.`);
  return stateOf(issued) === "active" ? issued : undefined;
}

export function issue(folder: MeshFolder, record: MeshRecord, id: string, to: { out?: string; ms?: number } = {}) {
  checkHolder(id);
  const file = resolve(to.out ?? credsPath(folder, id));
  const inUse = activeIn(record, file);
  if (inUse) {
    const fix = "Revoke those first, or name another file with --out.";
    throw new ReachError("CONFLICT", `${file} already holds working credentials for ${inUse.id}. ${fix}`);
  }
  const expires_at = to.ms === undefined ? undefined : nowInSeconds() + Math.ceil(to.ms / 1000);
  const { creds, key, issuedAt } = new Authority(folder.secret()).mint(id, expires_at);
  writePrivateFile(file, creds);
  if (!to.out) placeCaBeside(folder, file);
  const issued: Issued = { id, key, file, issued_at: issuedAt, expires_at };
  record.issued.push(issued);
  return issued;
}

/** The path of working credentials for `id`, which are issued if there are none. */
export function ensureIssued(folder: MeshFolder, record: MeshRecord, id: string): string {
  const file = credsPath(folder, id);
  if (activeIn(record, file)?.id === id) placeCaBeside(folder, file);
  else issue(folder, record, id);
  return file;
}

/** Stores the record, and the accounts that a broker loads when it starts. */
export function saveAccounts(folder: MeshFolder, record: MeshRecord): void {
  record.signed_at = Math.max(record.signed_at + 1, nowInSeconds());
  folder.write(record);
  writePrivateFile(folder.path("nats", "accounts.conf"), accountsConfig(new Authority(folder.secret()), record));
}
