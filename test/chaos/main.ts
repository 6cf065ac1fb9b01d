import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError, Option } from "commander";
import { freePort, until } from "../support/until.js";
import { check, tally, type Violation } from "./checker.js";
import { type Cluster, startCluster } from "./cluster.js";
import { Histories, readJournals } from "./evidence.js";
import { rage } from "./faults.js";
import { Link } from "./link.js";
import { Member, role } from "./member.js";

const CLIENTS = 2;

const upTo = (most: number) => (text: string) => {
  if (Number(text) > 0 && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a number above 0 and up to ${most}.`);
};

const options = new Command("npm run chaos --")
  .option("--seed <text>", "decides the faults and the work", String(Date.now() % 1e6))
  .option("--seconds <n>", "how long work and faults go on", upTo(3600), 60)
  .option("--rate <n>", "requests a second", upTo(10_000), 100)
  .addOption(new Option("--nodes <n>", "NATS nodes").choices(["1", "3"]).default("3"))
  .option("--member-pause <seconds>", "the mean time between faults of members", upTo(3600), 2)
  .option("--broker-pause <seconds>", "the mean calm between faults of the broker", upTo(3600), 12)
  .option("--only <pattern>", "only the faults whose names match", (text) => new RegExp(text), /./)
  .option("--lease <duration>", "the mesh's lease", "2s")
  .option("--patience <seconds>", "how long work may take to end once the faults have healed", upTo(3600), 120)
  .option("--keep", "keep the logs, journals and store of a run that passes")
  .parse()
  .opts();

async function cast(dir: string, { nodes }: Cluster): Promise<Member[]> {
  const member = async (name: string, args: string[]) =>
    new Member(dir, name, args, await Promise.all(nodes.map(({ port }) => Link.to(port))));
  const members = [await member("registry", ["dist/cli.js", "registry"])];
  for (const n of ["1", "2"]) {
    for (const pool of ["quick", "slow"]) members.push(await member(`${pool}-${n}`, [role("embedded-agent"), pool, n]));
    const port = await freePort();
    const manifest = join(dir, `http-${n}.json`);
    const capabilities = ["http.once", { name: "http.safe", idempotent: true }];
    const agent = { agent_id: `http:chaos:${n}`, endpoint: `http://127.0.0.1:${port}/`, control: n === "1" };
    writeFileSync(manifest, JSON.stringify({ ...agent, capacity: 64, capabilities }));
    members.push(new Member(dir, `http-${n}`, [role("http-agent"), String(port)], []));
    members.push(await member(`sidecar-${n}`, ["dist/cli.js", "sidecar", manifest, "--port", "0", "--grace", "1s"]));
  }
  for (let n = 1; n <= CLIENTS; n++) {
    members.push(await member(`client-${n}`, [role("client"), `c${n}`, options.seed, String(options.rate / CLIENTS)]));
  }
  return members;
}

async function startAll(members: Member[]): Promise<void> {
  for (const member of members) member.start();
  await until(() => members.every(({ ready }) => ready), "the members to start", 120_000);
}

/** Some rules hold only once work has ended, so the verdict is the first clean one, or the last before the deadline. */
async function reachVerdict(dir: string, cluster: Cluster, members: Member[], clients: Member[]) {
  const deadline = performance.now() + options.patience * 1000;
  const waiting = () => clients.filter(({ finished }) => !finished);
  const absent = () => members.filter(({ ready }) => !ready);
  while (waiting().length + absent().length > 0 && performance.now() < deadline) {
    for (const client of waiting()) client.tell({ finish: true });
    await sleep(100);
  }
  const histories = new Histories();
  for (; ; await sleep(1000)) {
    const journals = readJournals(dir);
    await histories.catchUp(cluster.admin);
    const violations: Violation[] = [
      ...check(journals, histories),
      ...waiting().map(({ name }) => ({ rule: "every wait ends, and every capability works again", op: name })),
      ...absent().map(({ name }) => ({ rule: "every member starts again", op: name })),
      ...members.flatMap(({ crashes }) => crashes.map((op) => ({ rule: "no process crashes", op }))),
    ];
    const counts = tally(journals, histories);
    if (counts["tasks accepted"] === 0) violations.push({ rule: "work flows", op: "no task was accepted" });
    if (violations.length === 0 || performance.now() > deadline) return { violations, counts };
  }
}

const dir = mkdtempSync(join(tmpdir(), "reach-chaos-"));
function say(line: string): void {
  const stamped = `${new Date().toISOString().slice(11, 23)} ${line}`;
  console.log(stamped);
  appendFileSync(join(dir, "run.log"), `${stamped}\n`);
}
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(130));

say(`Seed ${options.seed}, ${options.nodes} node(s), ${options.seconds} s at ${options.rate} requests/s, in ${dir}`);
const settings = { lease: options.lease, heartbeat: "1s", unhealthy_after: "4s" };
const cluster = await startCluster(dir, Number(options.nodes), settings);
const members = await cast(dir, cluster);
process.on("exit", () => {
  for (const member of members) member.signal("SIGKILL");
});
const clients = members.slice(-CLIENTS);
await startAll(members.slice(0, -CLIENTS));
await startAll(clients);

const faults: Record<string, number> = {};
const onFault = (kind: string, target: string, ms: number) => {
  faults[kind] = (faults[kind] ?? 0) + 1;
  say(`${kind}: ${target}, ${ms}`);
};
const { seed, seconds, only, memberPause, brokerPause } = options;
const pauses = { memberPause: memberPause * 1000, brokerPause: brokerPause * 1000 };
await rage({ seed, seconds, only, ...pauses, onFault }, cluster, members);
say("The faults have healed. Waiting for the work to end.");
const { violations, counts } = await reachVerdict(dir, cluster, members, clients);
await Promise.all([...members.map((member) => member.stop("SIGKILL")), ...cluster.nodes.map((node) => node.kill())]);

const summary = {
  faults: Object.values(faults).reduce((sum, count) => sum + count, 0),
  "faults by kind": faults,
  "starts that failed and were repeated": members.reduce((sum, { failedStarts }) => sum + failedStarts, 0),
  ...counts,
};
for (const [name, value] of Object.entries(summary)) say(`${name}: ${JSON.stringify(value)}`);
for (const rule of new Set(violations.map((violation) => violation.rule))) {
  const ops = violations.filter((violation) => violation.rule === rule).map(({ op }) => op);
  say(`BROKEN ${ops.length} time(s): ${rule} (${ops.slice(0, 3).join(", ")})`);
}
if (violations.length > 0) writeFileSync(join(dir, "violations.json"), JSON.stringify(violations, null, 1));
say(violations.length > 0 ? `Seed ${seed} failed. See ${join(dir, "violations.json")}` : `Seed ${seed}: no violation.`);
if (violations.length === 0 && !options.keep) rmSync(dir, { recursive: true, force: true });
process.exit(violations.length > 0 ? 1 : 0);
