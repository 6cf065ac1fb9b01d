// Times each feature through each interface and each link, and prints a Markdown table. See ../README.md.
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { Argument, Command, Option } from "commander";
import { Stage } from "../lib/stage.js";
import { castOn } from "./cast.js";
import { payloadText, SIZES } from "./payloads.js";

const FEATURES = {
  call: "call",
  stream: "streamed call",
  task: "task to result",
  run: "workflow run",
  broadcast: "broadcast",
  keyed: "keyed call",
  ask: "ask and answer",
};
const ALL = Object.keys(FEATURES);
/** A2A and MCP run everything as a task. */
const AS_TASKS = ["stream", "task", "run", "keyed", "ask"];
const SERVED = ["call", "stream", "task"];

const WAYS = {
  sdk: { title: "SDK → embedded", features: ALL },
  attached: { title: "attached SDK → embedded", features: ALL },
  http: { title: "HTTP → embedded", features: ALL },
  nats: { title: "NATS → embedded", features: ["call", "task", "keyed"], refuses: /MAX_PAYLOAD_EXCEEDED/ },
  python: { title: "Python → embedded", features: ALL },
  cli: { title: "CLI → embedded", features: ALL },
  a2a: { title: "A2A → embedded", features: AS_TASKS },
  mcp: { title: "MCP → embedded", features: AS_TASKS },
  "to-attached": { title: "SDK → attached SDK", features: SERVED },
  "to-http": { title: "SDK → HTTP", features: SERVED },
  "to-python": { title: "SDK → Python", features: SERVED },
  "to-a2a": { title: "SDK → A2A", features: SERVED },
  "to-mcp": { title: "SDK → MCP", features: ["call", "task"] },
};

const some = (flags, description, table) =>
  new Option(flags, description).choices(Object.keys(table)).default(Object.keys(table), "all");
const program = new Command("npm run bench -- wide")
  .addArgument(new Argument("[features...]").choices(ALL).default(ALL, "all"))
  .addOption(some("--via <ways...>", "a caller's interface, or to-<link> for an agent's", WAYS))
  .addOption(some("--sizes <sizes...>", "of the payload", SIZES))
  .option("--seconds <seconds>", "the least time for one cell", Number, 0.25)
  .option("--profile <folder>", "write a CPU profile of every Node process there")
  .parse(process.argv.slice(3), { from: "user" });
const [features] = program.processedArgs;
const { via, sizes, seconds } = program.opts();

const format = (ms) => ms.toLocaleString("en", { maximumSignificantDigits: ms < 10 ? 2 : 3 });
const printRow = (cells) => console.log(`| ${cells.join(" | ")} |`);

function cellOf({ ms, error }, { refuses }) {
  if (!error) return format(ms);
  if (refuses?.test(error)) return `refused in ${format(ms)}`;
  console.error(error);
  process.exitCode = 1;
  return "FAILED";
}

const stage = new Stage(program.opts());
try {
  const folder = stage.folder();
  function fileOf(size, seed) {
    const file = join(folder, `${size}-${seed}.json`);
    writeFileSync(file, payloadText(size, seed));
    return file;
  }
  const files = sizes.map((size) => [fileOf(SIZES[size], 1), fileOf(SIZES[size], 2)]);
  // The larger loads the object store.
  const warmUpFiles = [fileOf(256, 3), fileOf(256 * 1024, 3)];
  const callerFor = await castOn(stage);
  const callers = {};
  async function warmCaller(name, feature) {
    const caller = await callerFor(name);
    if (name !== "cli") await caller("warmUp", { feature, files: warmUpFiles, seconds: 2 * seconds });
    return caller;
  }
  console.log(`Median milliseconds. Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}\n`);
  printRow(["feature", "caller → agent", ...sizes.map((size) => size.replace(/\d+/, "$& "))]);
  printRow(["---", "---", ...sizes.map(() => "--:")]);
  for (const feature of features) {
    for (const name of via.filter((each) => WAYS[each].features.includes(feature))) {
      callers[name] ??= await warmCaller(name, feature);
      const cells = [];
      for (const pair of files) {
        cells.push(cellOf(await callers[name]("measure", { feature, files: pair, seconds }), WAYS[name]));
      }
      printRow([FEATURES[feature], WAYS[name].title, ...cells]);
    }
  }
} finally {
  await stage.close();
}
