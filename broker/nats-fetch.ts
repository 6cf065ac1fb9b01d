import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, ReachError } from "../protocol/errors.js";
import { BINARY_NAME, OLDEST_SERVER } from "./nats-version.js";

const RELEASE = "v2.15.1";
const RELEASES = "https://github.com/nats-io/nats-server/releases/download";
/** The first Debian suite whose nats-server is recent enough. */
const SUITE = "forky";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const TIMEOUT = 300_000;

const run = async (command: string, args: string[], cwd: string): Promise<string> =>
  (await promisify(execFile)(command, args, { cwd, timeout: TIMEOUT })).stdout;

/** Unpacks Debian's package with private apt state, so it needs no root and changes nothing on the machine. */
async function fromDebian(work: string): Promise<string> {
  const format = ["--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"];
  const sources = (await run("apt-get", ["indextargets", ...format], work)).split("\n");
  const mirror = sources.find((source) => /\/debian\/ [a-z]+$/.test(source))?.split(" ")[0];
  if (!mirror) throw new Error("apt has no Debian mirror");
  await writeFile(join(work, "sources.list"), `deb [signed-by=${KEYRING}] ${mirror} ${SUITE} main\n`);
  await mkdir(join(work, "lists", "partial"), { recursive: true });
  const options = [
    `Dir::Etc::SourceList=${work}/sources.list`,
    `Dir::Etc::SourceParts=${work}/none`,
    `Dir::State::Lists=${work}/lists`,
    `Dir::Cache=${work}`,
    "Acquire::Languages=none",
  ].flatMap((option) => ["-o", option]);
  await run("apt-get", [...options, "update"], work);
  await run("apt-get", [...options, "download", "nats-server"], work);
  const archives = (await readdir(work)).filter((name) => name.endsWith(".deb"));
  await run("dpkg", ["-x", ...archives, "."], work);
  return join(work, "usr", "sbin", "nats-server");
}

async function fromRelease(work: string): Promise<string> {
  // This client follows HTTPS_PROXY, which the built-in one does not.
  const { EnvHttpProxyAgent, fetch } = await import("undici");
  const dispatcher = new EnvHttpProxyAgent();
  const download = async (file: string) => {
    const url = `${process.env.NATS_RELEASES_URL || RELEASES}/${RELEASE}/${file}`;
    const response = await fetch(url, { dispatcher, signal: AbortSignal.timeout(TIMEOUT) });
    if (!response.ok) throw new Error(`the answer for ${file} was ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  };
  const windows = process.platform === "win32";
  const arch = process.arch === "x64" ? "amd64" : process.arch;
  const name = `nats-server-${RELEASE}-${windows ? "windows" : process.platform}-${arch}`;
  const archive = `${name}.${windows ? "zip" : "tar.gz"}`;
  const [bytes, sums] = await Promise.all([download(archive), download("SHA256SUMS")]);
  const listed = `${createHash("sha256").update(bytes).digest("hex")}  ${archive}`;
  if (!sums.toString().split("\n").includes(listed)) throw new Error(`${archive} does not match its published SHA-256`);
  await writeFile(join(work, archive), bytes);
  await run("tar", ["-xf", archive], work);
  return join(work, name, BINARY_NAME);
}

/** Puts a verified nats-server at `target`, whole or not at all. */
export async function fetchNatsServer(target: string, say: (line: string) => void): Promise<void> {
  const sources = [{ name: `the NATS project's release ${RELEASE}`, obtain: fromRelease }];
  if (existsSync(KEYRING) && !process.env.NATS_RELEASES_URL) {
    sources.unshift({ name: `Debian's ${SUITE} suite`, obtain: fromDebian });
  }
  await mkdir(dirname(target), { recursive: true });
  const failures: string[] = [];
  for (const { name, obtain } of sources) {
    say(`Fetching nats-server from ${name} into ${dirname(target)} …`);
    const work = await mkdtemp(`${target}-`);
    try {
      return await rename(await obtain(work), target);
    } catch (error) {
      failures.push(`${name}: ${messageOf(error).trim().split("\n").at(-1)}`);
    } finally {
      await rm(work, { recursive: true, force: true });
    }
  }
  throw new ReachError(
    "SETUP",
    `nats-server was not found and could not be fetched (${failures.join("; ")}). Install ${OLDEST_SERVER} or later, and put it on PATH or in NATS_SERVER.`,
  );
}
