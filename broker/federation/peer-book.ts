import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { z } from "zod";
import { ReachError } from "../../protocol/errors.js";
import { digest } from "../../protocol/names.js";
import { fromSubject, toToken } from "../../protocol/subjects.js";
import { MeshFolder } from "../mesh-folder.js";
import { writePrivateFile } from "../private-file.js";

export const addressSchema = z.object({
  host: z.string().regex(/^([\w.-]{1,253}|\[[0-9a-f:]{2,45}\])$/),
  port: z.int().min(1).max(65_535),
});
export type Address = z.output<typeof addressSchema>;
export const formatAddress = ({ host, port }: Address): string => `${host}:${port}`;

/** What the mesh that dials must know. */
export const dialSchema = z.object({
  address: addressSchema,
  secret: z.string().regex(/^[0-9a-f]{64}$/),
  /** The certificate that the listener's own is signed with. Without it there is no TLS. */
  ca: z.string().max(16_384).optional(),
});

const peerSchema = z.object({
  v: z.literal(1),
  name: z.string(),
  /** Tags and patterns. */
  exports: z.array(z.string()),
  /** The mesh that made the invitation has `listen`. */
  link: dialSchema.extend({ listen: addressSchema.optional() }),
});
export type Peer = z.output<typeof peerSchema>;

const statusSchema = z.object({
  name: z.string(),
  /** Of the record that is in force. */
  edition: z.string(),
  linked: z.boolean(),
  imports: z.array(z.string()),
  problem: z.string().optional(),
});
export type PeerStatus = z.output<typeof statusSchema>;
const statusFileSchema = z.object({ v: z.literal(1), peers: z.array(statusSchema) });

export const editionOf = (peer: Peer): string => digest(JSON.stringify(peerSchema.parse(peer)));

/** The peers of a mesh, each with a folder under peers/ in the mesh folder. */
export class PeerBook {
  readonly folder: MeshFolder;

  constructor(dir?: string) {
    this.folder = new MeshFolder(dir);
  }

  /** For the link's config and certificates. */
  folderOf(name: string): MeshFolder {
    return new MeshFolder(this.folder.path("peers", toToken(name)));
  }

  names(): string[] {
    const all = existsSync(this.folder.path("peers")) ? readdirSync(this.folder.path("peers")) : [];
    return all.map(fromSubject).filter((name) => existsSync(this.#fileOf(name)));
  }

  read(name: string): Peer {
    const file = this.#fileOf(name);
    if (!existsSync(file)) {
      throw new ReachError("NOT_FOUND", `This mesh has no peer "${name}". See \`agent-reach federate list\`.`);
    }
    try {
      return { ...peerSchema.parse(JSON.parse(readFileSync(file, "utf8"))), name };
    } catch {
      // The cause might quote the secret.
      throw new ReachError("SETUP", `${file} cannot be read. Check its owner, or remove the peer and add it again.`);
    }
  }

  write(peer: Peer): void {
    writePrivateFile(this.folder.path("peers", ".gitignore"), "*\n");
    writePrivateFile(this.#fileOf(peer.name), `${JSON.stringify(peer, null, 2)}\n`);
  }

  remove(name: string): void {
    rmSync(this.folderOf(name).dir, { recursive: true, force: true, maxRetries: 3 });
  }

  /** One process runs the bridges of a folder. */
  tryServing(): ReturnType<MeshFolder["tryLock"]> {
    return this.folder.tryLock("federation");
  }

  /** What the bridges last reported, or undefined if no process runs them. */
  statuses(): PeerStatus[] | undefined {
    const release = this.tryServing();
    if (typeof release === "function") return void release();
    if (!existsSync(this.#statusFile)) return [];
    return statusFileSchema.parse(JSON.parse(readFileSync(this.#statusFile, "utf8"))).peers;
  }

  report(peers: PeerStatus[]): void {
    writePrivateFile(this.#statusFile, JSON.stringify({ v: 1, peers }));
  }

  get #statusFile(): string {
    return this.folder.path("peers", "status.json");
  }

  #fileOf(name: string): string {
    return this.folderOf(name).path("peer.json");
  }
}
