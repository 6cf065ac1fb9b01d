// `npm run bench` starts here, on any supported Node: install what is missing, then run the cases on Node 24.
import { spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));
const tools = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-reach", "bench-tools");
const env = { ...process.env, PATH: `${join(tools, "bin")}${delimiter}${process.env.PATH}` };

const versionOf = (program) => spawnSync(program, ["--version"], { env, encoding: "utf8" }).stdout ?? "";

function run(program, args, cwd) {
  const { status } = spawnSync(program, args, { cwd, env, stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  console.error(`${program} ${args.join(" ")} failed.`);
  process.exit(1);
}

if (!/^v24\./.test(versionOf("node")) || !versionOf("redis-server")) {
  if (!versionOf("micromamba")) {
    console.error("The benchmarks need Node 24 and redis-server on PATH, or micromamba to install them.");
    process.exit(1);
  }
  console.error(`Installing Node 24 and Redis from conda-forge into ${tools}`);
  run("micromamba", ["create", "-y", "-q", "-p", tools, "-c", "conda-forge", "nodejs=24", "redis-server"]);
}

const installed = join(here, "node_modules", ".package-lock.json");
if (!existsSync(installed) || statSync(installed).mtimeMs < statSync(join(here, "package-lock.json")).mtimeMs) {
  console.error("Installing the peers");
  run("npm", ["ci", "--no-audit", "--no-fund"], here);
}

const entry = process.argv[2] === "wide" ? "wide/main.js" : "run.js";
const { status } = spawnSync("node", [join(here, entry), ...process.argv.slice(2)], { env, stdio: "inherit" });
process.exit(status ?? 1);
