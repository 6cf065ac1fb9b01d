// Runs each case's contenders alternately, and prints the ratio of their medians. README.md says how to add a case.
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { Command, InvalidArgumentError } from "commander";
import { Stage } from "./lib/stage.js";
import { median } from "./lib/statistics.js";

const names = readdirSync(new URL("cases", import.meta.url)).map((file) => file.replace(/\.js$/, ""));

function number(text) {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

const program = new Command("npm run bench --")
  .argument("[cases...]", `any of ${names.join(", ")} (default: all but soak)`)
  .option("--payload <bytes>", "the size of the JSON that is echoed", number, 256)
  .option("--warmup <seconds>", "how long each contender warms up", number, 2)
  .option("--seconds <seconds>", "the length of one run", number, 4)
  .option("--runs <count>", "runs of each contender", number, 3)
  .option("--capacity <count>", "our agents' capacity, in place of the default", number)
  .option("--no-peers", "run Agent-Reach alone")
  .option("--profile <folder>", "write a CPU profile of every Node process there")
  .option("--check", "exit with 1 if a case misses its floor, or a claim fails")
  .option("--json", "print one JSON line for each case")
  .parse();
const options = program.opts();
const unknown = program.args.filter((name) => !names.includes(name));
if (unknown.length > 0) program.error(`No such case: ${unknown.join(", ")}. The cases are ${names.join(", ")}.`);

async function measure({ contenders, references = {} }) {
  const entries = Object.entries({ ...contenders, ...references }).slice(0, options.peers ? undefined : 1);
  const stage = new Stage(options);
  try {
    const runners = [];
    for (const [name, setUp] of entries) runners.push({ name, run: await setUp(stage), runs: [] });
    for (const { run } of runners) await run(options.warmup);
    for (let round = 0; round < options.runs; round++) {
      for (const { run, runs } of runners) runs.push(await run(options.seconds));
    }
    return runners.map(({ name, runs }) => ({ name, median: median(runs), runs, isPeer: name in contenders }));
  } finally {
    await stage.close();
  }
}

/** With peers, the floor and the goal are ratios to the best of them. Without, they are figures in the case's unit. */
function judge({ better, floor, goal, contenders }, [ours, ...others]) {
  const peers = others.filter(({ isPeer }) => isPeer).map((peer) => peer.median);
  if (peers.length === 0 && Object.keys(contenders).length > 1) return {};
  const ratio = peers.length > 0 ? ours.median / (better === "higher" ? Math.max : Math.min)(...peers) : undefined;
  const reaches = (mark) => (better === "higher" ? (ratio ?? ours.median) >= mark : (ratio ?? ours.median) <= mark);
  if (floor === undefined) return { ratio };
  if (reaches(goal)) return { ratio, verdict: "meets the goal" };
  return { ratio, verdict: reaches(floor) ? "meets the floor" : "misses the floor" };
}

const format = (figure) => figure.toLocaleString("en", { maximumSignificantDigits: 3 });

function print(name, { title, unit, floor, goal }, results, { ratio, verdict }) {
  console.log(`\n${name}: ${title}`);
  for (const result of results) {
    const runs = result.runs.map(format).join(", ");
    console.log(`  ${result.name.padEnd(32)}${format(result.median).padStart(9)} ${unit}  (${runs})`);
  }
  const mark = (figure) => (ratio === undefined ? `${figure} ${unit}` : `${figure}×`);
  const summary = [
    ratio && `ratio ${ratio.toFixed(2)}×`,
    verdict && `${verdict} (floor ${mark(floor)}, goal ${mark(goal)})`,
  ];
  if (summary.some(Boolean)) console.log(`  ${summary.filter(Boolean).join(", ")}`);
}

/** For a case that makes claims of its own, in place of a figure to compare. */
async function checkClaims(name, { title, examine }) {
  const stage = new Stage(options);
  const findings = await examine(stage).finally(() => stage.close());
  const failed = findings.filter(({ holds }) => !holds).length;
  const verdict = failed > 0 ? `${failed} of ${findings.length} claims fail` : "every claim holds";
  if (options.check && failed > 0) process.exitCode = 1;
  if (options.json) return console.log(JSON.stringify({ case: name, findings, verdict }));
  console.log(`\n${name}: ${title}`);
  const width = Math.max(...findings.map(({ claim }) => claim.length));
  for (const { claim, figures, holds } of findings) {
    console.log(`  ${holds ? "holds" : "FAILS"}  ${claim.padEnd(width)}  ${figures}`);
  }
  console.log(`  ${verdict}`);
}

if (!options.json) {
  console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}, payloads of ${options.payload} bytes`);
}
for (const name of program.args.length > 0 ? program.args : names) {
  const { default: benchCase } = await import(`./cases/${name}.js`);
  if (benchCase.onlyByName && program.args.length === 0) continue;
  try {
    if (benchCase.examine) {
      await checkClaims(name, benchCase);
      continue;
    }
    const results = await measure(benchCase);
    const judgement = judge(benchCase, results);
    if (options.json) console.log(JSON.stringify({ case: name, unit: benchCase.unit, results, ...judgement }));
    else print(name, benchCase, results, judgement);
    if (options.check && judgement.verdict === "misses the floor") process.exitCode = 1;
  } catch (error) {
    console.error(`\n${name} failed:`, error);
    process.exitCode = 1;
  }
}
