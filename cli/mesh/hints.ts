import { createRequire } from "node:module";
import { basename } from "node:path";
import type { MeshFolder } from "../../broker/mesh-folder.js";

export const cliPath = (): string => createRequire(import.meta.url).resolve("#cli");

export const shellWord = (word: string): string =>
  /^[\p{L}\p{N}_./:,@=-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** This program as any other terminal can run it on the mesh in `dir`. */
export function commandFor(dir: string): string {
  const onPath = basename(process.argv[1] ?? "") === "agent-reach" && !process.env.npm_execpath;
  return `REACH_DIR=${shellWord(dir)} ${onPath ? "agent-reach" : `node ${shellWord(cliPath())}`}`;
}

export function natsContext(name: string, folder: MeshFolder, credsFile: string): string {
  const tls = folder.caFile ? ["--tlsca", folder.caFile] : [];
  const server = folder.read().servers.join(",");
  const words = ["nats", "context", "save", name, "--server", server, "--creds", credsFile, ...tls, "--select"];
  return words.map(shellWord).join(" ");
}
