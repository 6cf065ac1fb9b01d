import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { connectionTo, testBroker } from "../support/broker.js";
import { tempDir } from "../support/cleanup.js";
import { runCli } from "../support/process.js";
import { serve } from "../support/serve.js";

const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** A program that only tells its version. */
function program(path: string, version: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\necho "nats-server: v${version}"\n`, { mode: 0o755 });
  return path;
}

const serveFiles = (files: Record<string, Buffer | string>) =>
  serve(({ url = "" }, response) => response.writeHead(url in files ? 200 : 404).end(files[url]));

/** A machine with an empty cache and a nats-server on PATH that is too old. */
function machine(env: Record<string, string>) {
  const home = tempDir();
  const old = program(join(home, "bin", "nats-server"), "2.9.10");
  const own = {
    PATH: `${dirname(old)}:${process.env.PATH}`,
    XDG_CACHE_HOME: home,
    // So that the cache holds only what the fetch left.
    NODE_DISABLE_COMPILE_CACHE: "1",
    NATS_SERVER: "",
    no_proxy: "127.0.0.1",
  };
  return { home, cache: join(home, "agent-reach"), find: () => runCli(["nats-server"], { env: { ...own, ...env } }) };
}

test("a missing or too old NATS_SERVER gets one line", async () => {
  const old = await machine({ NATS_SERVER: program(join(tempDir(), "old"), "2.10.27") }).find();
  expect(old.stderr).toMatch(/^error: NATS_SERVER .* 2\.10\.27, which is too old\. Use 2\.14 or later\.\n$/);
  const missing = await machine({ NATS_SERVER: join(tempDir(), "none") }).find();
  expect([missing.code, missing.stderr]).toEqual([1, expect.stringMatching(/^error: NATS_SERVER .* is missing.*\n$/)]);
});

test("the release archive is used only if it matches its published checksum, and then comes from the cache", async () => {
  const work = tempDir();
  const name = `nats-server-v2.15.1-${process.platform}-${process.arch.replace("x64", "amd64")}`;
  program(join(work, name, "nats-server"), "2.15.1");
  const archive = execFileSync("tar", ["-czf", "-", name], { cwd: work });
  const files = { [`/v2.15.1/${name}.tar.gz`]: archive, "/v2.15.1/SHA256SUMS": `${"0".repeat(64)}  ${name}.tar.gz\n` };
  const { cache, find } = machine({ NATS_RELEASES_URL: await serveFiles(files) });

  expect((await find()).stderr).toContain("does not match its published SHA-256");
  expect(readdirSync(cache)).toEqual([]);

  files["/v2.15.1/SHA256SUMS"] = `${sha256(archive)}  ${name}.tar.gz\n`;
  expect(await find()).toEqual({
    code: 0,
    stdout: `${cache}/nats-server\n`,
    stderr: expect.stringContaining("Fetching"),
  });
  expect(await find()).toEqual({ code: 0, stdout: `${cache}/nats-server\n`, stderr: "" });
});

const isDebian = existsSync("/usr/share/keyrings/debian-archive-keyring.gpg") && !spawnSync("apt-get", ["-v"]).error;

test.runIf(isDebian)("on Debian the package comes from the machine's own mirror", async () => {
  const work = tempDir();
  const arch = execFileSync("dpkg", ["--print-architecture"], { encoding: "utf8" }).trim();
  const control = `Package: nats-server\nVersion: 2.15.1\nArchitecture: ${arch}\nMaintainer: none\nDescription: test\n`;
  program(join(work, "package/usr/sbin/nats-server"), "2.15.1");
  mkdirSync(join(work, "package/DEBIAN"), { mode: 0o755 });
  writeFileSync(join(work, "package/DEBIAN/control"), control);
  execFileSync("dpkg-deb", ["--root-owner-group", "--build", "package", "server.deb"], { cwd: work, stdio: "ignore" });
  const deb = readFileSync(join(work, "server.deb"));
  const mirror = await serveFiles({
    "/debian/server.deb": deb,
    [`/debian/dists/forky/main/binary-${arch}/Packages`]: `${control}Filename: server.deb\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n`,
  });
  writeFileSync(join(work, "sources.list"), `deb ${mirror}/debian/ bookworm main\n`);
  // This mirror cannot sign as Debian, so the test's own apt config accepts it unsigned.
  const config = [
    `Dir::Etc "${work}"`,
    'Acquire::AllowInsecureRepositories "true"',
    'APT::Get::AllowUnauthenticated "true"',
    'Acquire::http::Proxy "DIRECT"',
  ];
  writeFileSync(join(work, "apt.conf"), config.map((line) => `${line};\n`).join(""));

  // Were apt to fail, the release would be asked for through this proxy, which refuses.
  const { cache, find } = machine({ APT_CONFIG: join(work, "apt.conf"), https_proxy: mirror, HTTPS_PROXY: mirror });
  expect(await find()).toMatchObject({
    code: 0,
    stderr: `Fetching nats-server from Debian's forky suite into ${cache} …\n`,
  });
  expect(readdirSync(cache)).toEqual(["nats-server"]);
});

test("a member notices a frozen server, and reconnects when it wakes", async () => {
  const server = await testBroker();
  const member = await connectionTo(server, { role: "gateway" });
  process.kill(server.pid, "SIGSTOP");
  await once(member, "disconnect");
  process.kill(server.pid, "SIGCONT");
  await once(member, "reconnect");
  expect(member.connected).toBe(true);
});
