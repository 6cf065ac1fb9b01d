import { accept, type InviteOptions, invite } from "../../broker/federation/invitation.js";
import { editionOf, formatAddress, PeerBook, type PeerStatus } from "../../broker/federation/peer-book.js";
import { parseInput, ReachError } from "../../protocol/errors.js";
import { tagSchema } from "../../protocol/names.js";
import { waitUntil } from "../../sidecar/wait-until.js";
import { plain, printJson, printTable } from "../output.js";
import { readText } from "../read-text.js";

const PATIENCE = 15_000;
const MAX_INVITATION_BYTES = 64 * 1024;

/** Fails where there is no mesh, before anything is written. A mesh elsewhere needs only a folder for its peers. */
function openBook(): PeerBook {
  const book = new PeerBook();
  if (!process.env.NATS_URL) book.folder.read();
  return book;
}

const tagsOf = (list: string[] = []): string[] => [
  ...new Set(list.map((tag) => parseInput(tagSchema, tag, `The export "${tag}"`))),
];

const listed = (tags: string[]): string => tags.join(", ") || "nothing";

/** Resolves once the running bridges, if there are any, follow the peer's record as it now is. */
async function takeEffect(book: PeerBook, name: string): Promise<void> {
  const wanted = book.names().includes(name) ? editionOf(book.read(name)) : undefined;
  const applied = (all: PeerStatus[] | undefined) => !all || all.find((one) => one.name === name)?.edition === wanted;
  if (await waitUntil(() => applied(book.statuses()), PATIENCE)) return;
  throw new ReachError("TIMEOUT", "The change is recorded, but the bridges have not taken it up. See their log.");
}

function hintAtServing(book: PeerBook): void {
  if (book.statuses() || (book.folder.exists && book.folder.read().made_by === "up")) return;
  console.error("Run the link with `agent-reach federate serve`.");
}

export async function invitePeer(name: string, flags: InviteOptions & { export?: string[] }): Promise<void> {
  const book = openBook();
  const exports = tagsOf(flags.export);
  console.log(await book.folder.exclusively(() => invite(book, name, exports, flags)));
  const { address, ca } = book.read(name).link;
  const how = `${formatAddress(address)}${ca ? " with TLS" : ""}`;
  console.error(plain(`Invited "${name}" to dial ${how}. It may use: ${listed(exports)}.`));
  console.error("The invitation is a secret. Give it to the other mesh, which runs:");
  console.error("  agent-reach federate accept <its name for this mesh> <file with the invitation> --export <list>");
  hintAtServing(book);
}

export async function acceptPeer(name: string, file = "-", flags: { export?: string[] }): Promise<void> {
  if ([name, file].some((word) => word.includes("reach-invitation-"))) {
    const fix =
      "Save it to a file and run `agent-reach federate accept <peer> <file>`, or leave the file out and paste it.";
    throw new ReachError("INVALID_INPUT", `An invitation is a secret, and other users can see arguments. ${fix}`);
  }
  const book = openBook();
  const exports = tagsOf(flags.export);
  if (file === "-" && process.stdin.isTTY) console.error("Paste the invitation, then press Enter and Ctrl-D.");
  const tooLarge = () => new ReachError("INVALID_INPUT", "That is too long to be an invitation. Check the file.");
  const text = await readText(file, MAX_INVITATION_BYTES, tooLarge);
  const { link } = await book.folder.exclusively(() => accept(book, name, exports, text));
  const how = `${formatAddress(link.address)} ${link.ca ? "with" : "without"} TLS`;
  console.log(plain(`Added "${name}" at ${how}. It may use: ${listed(exports)}.`));
  console.log("`agent-reach federate list` shows the link.");
  hintAtServing(book);
}

export async function changeExports(name: string, list: string[] = [], { none = false }): Promise<void> {
  if (none === list.length > 0) {
    throw new ReachError("INVALID_INPUT", "Give either the whole list of capabilities to export, or --none.");
  }
  const book = openBook();
  const exports = tagsOf(list);
  await book.folder.exclusively(() => {
    book.write({ ...book.read(name), exports });
    return takeEffect(book, name);
  });
  console.log(plain(`"${name}" may use: ${listed(exports)}.`));
}

export async function removePeer(name: string): Promise<void> {
  const book = openBook();
  await book.folder.exclusively(() => {
    // A damaged record can be removed too.
    if (!book.names().includes(name)) book.read(name);
    book.remove(name);
    return takeEffect(book, name);
  });
  console.log(plain(`Removed "${name}". Its invitation no longer works with this mesh.`));
}

export function listPeers({ json }: { json?: boolean }): void {
  const book = openBook();
  const statuses = book.statuses();
  const peers = book.names().map((name) => {
    const { exports, link } = book.read(name);
    const { linked = false, imports = [], problem } = statuses?.find((one) => one.name === name) ?? {};
    return {
      name,
      state: linked ? "linked" : statuses ? "down" : "stopped",
      role: link.listen ? "listens" : "dials",
      address: formatAddress(link.listen ?? link.address),
      tls: link.ca !== undefined,
      exports,
      imports,
      problem: linked ? undefined : problem,
    };
  });
  if (json) return printJson({ peers });
  printTable(
    ["PEER", "STATE", "LINK", "EXPORTS", "IMPORTS"],
    peers.map(({ name, state, role, address, tls, exports, imports }) => {
      return [name, state, `${role} ${address}${tls ? " (TLS)" : ""}`, listed(exports), listed(imports)];
    }),
  );
  for (const { name, problem } of peers) if (problem) console.log(plain(`${name}: ${problem}`));
}
