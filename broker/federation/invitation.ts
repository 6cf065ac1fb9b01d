import { randomBytes, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { ReachError } from "../../protocol/errors.js";
import { digest, isIdPart } from "../../protocol/names.js";
import { freePort, isPortFree } from "../free-port.js";
import { type Address, addressSchema, dialSchema, formatAddress, type Peer, type PeerBook } from "./peer-book.js";

const INVITATION_PREFIX = "reach-invitation-1.";
/** NATS's usual port for leaf nodes. Each further peer takes the next free one. */
const FIRST_PORT = 7422;

export interface InviteOptions {
  /** `host`, `host:port` or a port. */
  listen?: string;
  /** The address that the peer dials, if it is not `listen`. */
  advertise?: string;
  tls?: boolean;
}

const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);
const isAnyHost = (host: string): boolean => host === "0.0.0.0" || host === "[::]";
const unbracket = (host: string): string => host.replace(/^\[|\]$/g, "");

function parseAddress(flag: string, text = ""): Partial<Address> {
  const match = /^(?::?(\d+)|(\[.*\]|[^:]+)(?::(\d+))?)?$/.exec(text.trim().toLowerCase());
  const [host, given] = [match?.[2], match?.[1] ?? match?.[3]];
  const port = given === undefined ? undefined : Number(given);
  if (match && addressSchema.partial().safeParse({ host, port: port || undefined }).success) return { host, port };
  throw new ReachError("INVALID_INPUT", `${flag}: "${text}" is not an address. Write host, host:port or a port.`);
}

async function choosePort(book: PeerBook, host: string, wanted: number | undefined): Promise<number> {
  if (wanted === 0) return freePort();
  const promised = book.names().map((name) => book.read(name).link.listen?.port);
  const candidates = wanted === undefined ? Array.from({ length: 100 }, (_, at) => FIRST_PORT + at) : [wanted];
  for (const port of candidates) if (!promised.includes(port) && (await isPortFree(port, unbracket(host)))) return port;
  const problem = `${host}:${wanted ?? FIRST_PORT} is taken, or is no address of this machine.`;
  throw new ReachError("SETUP", `${problem} Choose another with --listen; --advertise names a public address.`);
}

function checkNewName(book: PeerBook, name: string): void {
  if (!isIdPart(name)) {
    throw new ReachError("INVALID_INPUT", "A peer's name is 1 to 64 letters, digits or _ . @ -, such as eu.");
  }
  if (book.names().includes(name)) {
    const fix = "Choose another name, or end that link with `agent-reach federate remove`.";
    throw new ReachError("CONFLICT", `This mesh already has a peer "${name}". ${fix}`);
  }
}

/** Gives the listener a fresh certificate, under a CA that is made for this peer alone. Returns the CA's. */
export async function certify(book: PeerBook, name: string, host: string): Promise<string> {
  const folder = book.folderOf(name);
  await (await import("../identity/certificates.js")).writeCertificates(folder, [unbracket(host)]);
  return readFileSync(folder.path("nats", "ca.pem"), "utf8");
}

/** Records a peer that will dial this mesh, and returns the text that lets it. */
export async function invite(book: PeerBook, name: string, exports: string[], options: InviteOptions): Promise<string> {
  checkNewName(book, name);
  const { host = "127.0.0.1", port } = parseAddress("--listen", options.listen);
  const advertised = parseAddress("--advertise", options.advertise);
  if (isAnyHost(advertised.host ?? host)) {
    throw new ReachError("INVALID_INPUT", "The peer cannot dial every address. Name one with --advertise.");
  }
  const listen = { host, port: await choosePort(book, host, port) };
  const address = { host: advertised.host ?? host, port: advertised.port || listen.port };
  const tls = options.tls ?? !(isLoopback(host) && isLoopback(address.host));
  book.remove(name);
  const ca = tls ? await certify(book, name, address.host) : undefined;
  const dial = { address, secret: randomBytes(32).toString("hex"), ca };
  book.write({ v: 1, name, exports, link: { ...dial, listen } });
  const body = Buffer.from(JSON.stringify(dial)).toString("base64url");
  return `${INVITATION_PREFIX}${body}.${checksum(body)}`;
}

const checksum = (body: string): string => digest(body).slice(0, 8);

/** Records the peer that made the invitation. Text around it, and line breaks in it, do no harm. */
export function accept(book: PeerBook, name: string, exports: string[], text: string): Peer {
  checkNewName(book, name);
  const link = readInvitation(text);
  const same = book.names().find((other) => book.read(other).link.secret === link.secret);
  if (same !== undefined) {
    const problem = book.read(same).link.listen
      ? `This mesh made that invitation, for "${same}". Accept it in the other mesh; REACH_DIR chooses which.`
      : `This mesh has accepted that invitation already, as "${same}" at ${formatAddress(link.address)}.`;
    throw new ReachError("CONFLICT", problem);
  }
  const peer: Peer = { v: 1, name, exports, link };
  book.write(peer);
  return peer;
}

function readInvitation(text: string): Peer["link"] {
  const [, body = "", sum] = /reach-invitation-1\.([\w-]+)\.([0-9a-f]{8})/.exec(text.replace(/[\s>]+/g, "")) ?? [];
  try {
    const link = dialSchema.parse(JSON.parse(Buffer.from(body, "base64url").toString()));
    if (sum === checksum(body)) return { ...link, ca: link.ca && new X509Certificate(link.ca).toString() };
  } catch {
    // The cause might quote the secret.
  }
  const fix = `Copy all that \`agent-reach federate invite\` printed, from ${INVITATION_PREFIX} on.`;
  throw new ReachError("INVALID_INPUT", `That is not a whole invitation. ${fix}`);
}
