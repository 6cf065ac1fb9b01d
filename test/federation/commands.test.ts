import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { accept, invite } from "../../broker/federation/invitation.js";
import { PeerBook } from "../../broker/federation/peer-book.js";
import { startLocalMesh } from "../../cli/local-mesh.js";
import { connect } from "../../sdk/index.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { failureOf } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";
import { federatedMesh } from "./support.js";

test("one command on each side joins a running mesh to another, and the link outlasts a restart", async () => {
  const dir = tempDir();
  const lines: string[] = [];
  const up = () => startLocalMesh({ dir, port: 0, natsPort: 0, log: (line) => lines.push(line) });
  let [mesh, us] = await Promise.all([up(), federatedMesh("us")]);
  cleanUp(() => mesh.stop());
  await us.join({ capabilities: { 翻译: () => "你好" } });
  const federate = (REACH_DIR, ...args) => runCli(["federate", ...args], { env: { REACH_DIR } });
  const translates = async () => {
    const client = await connect({ dir });
    await until(async () => (await client.call("翻译", {})) === "你好").finally(() => client.close());
  };

  const invited = await federate(dir, "invite", "美国", "--listen", "0", "--tls");
  const file = join(tempDir(), "invitation");
  writeFileSync(file, invited.stdout);
  expect((await federate(us.broker.dir, "accept", "eu", file, "--export", "翻译")).code).toBe(0);
  await translates();
  await mesh.stop();
  mesh = await up();
  await translates();

  expect((await federate(dir, "export", "美国", "Report.*，ocr")).stdout).toContain("report.*, ocr");
  expect(JSON.parse((await federate(dir, "list", "--json")).stdout).peers).toMatchObject([
    { name: "美国", state: "linked", role: "listens", tls: true, exports: ["report.*", "ocr"], imports: ["翻译"] },
  ]);
  const book = new PeerBook(dir);
  const { secret } = book.read("美国").link;
  expect(statSync(book.folderOf("美国").path("peer.json")).mode & 0o077).toBe(0);
  expect((await federate(dir, "remove", "美国")).code).toBe(0);
  await until(() => us.book.statuses()[0].linked === false);
  expect(lines.join() + invited.stderr).not.toContain(secret);
});

test("an invitation survives being mailed, and a damaged or misplaced one is explained", async () => {
  const [eu, us] = [new PeerBook(tempDir()), new PeerBook(tempDir())];
  const text = await invite(eu, "us", [], { listen: "0" });
  expect(eu.read("us").link).toMatchObject({ listen: { host: "127.0.0.1" } });
  expect(() => accept(us, "eu", [], text.slice(0, -20))).toThrow("not a whole invitation");
  expect(() => accept(eu, "self", [], text)).toThrow("This mesh made that invitation");
  expect(() => accept(us, "a:b", [], text)).toThrow("A peer's name is");
  const mailed = `Here it is:\r\n> ${text.match(/.{1,40}/g)?.join("\r\n> ")}\r\nBest, Lin`;
  expect(accept(us, "eu", [], mailed).link.secret).toBe(eu.read("us").link.secret);
  expect(() => accept(us, "again", [], text)).toThrow("accepted that invitation already");
  expect((await failureOf(invite(eu, "us", [], {}))).code).toBe("CONFLICT");
  expect((await failureOf(invite(eu, "b", [], { listen: "0.0.0.0" }))).message).toContain("--advertise");
  expect((await failureOf(invite(eu, "b", [], { listen: "http://x" }))).message).toContain("--listen");
  await invite(eu, "..", [], { listen: "0", advertise: "eu.example.com" });
  expect(eu.read("..").link.ca).toContain("BEGIN CERTIFICATE");
  expect(eu.names().sort()).toEqual(["..", "us"]);
});
