// Makes a fresh clone ready to run: packages, the build and nats-server. It skips what is up to date.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const SOURCES = ["protocol", "broker", "registry", "sidecar", "sdk", "cli", "console"];
const BUILD_FILES = ["package.json", "package-lock.json", "rolldown.config.js", "tsconfig.json"];

function fail(problem) {
  console.error(`error: ${problem}`);
  process.exit(1);
}

function npm(...args) {
  // npm is a script on Windows, which only a shell can start.
  const { status, stdout } = spawnSync("npm", args, {
    stdio: ["ignore", "pipe", 2],
    shell: process.platform === "win32",
  });
  if (status === 0) return;
  // Shown only now, because a build that works lists every file that it wrote.
  process.stderr.write(stdout ?? "");
  fail(`\`npm ${args.join(" ")}\` failed. Its reason is above.`);
}

/** Runs `step` unless it last succeeded with the same `inputs`. */
function ensure(stampFile, inputs, step) {
  const stamp = createHash("sha256").update(inputs).digest("hex");
  if (existsSync(stampFile) && readFileSync(stampFile, "utf8") === stamp) return;
  rmSync(stampFile, { force: true });
  step();
  writeFileSync(stampFile, stamp);
}

const filesIn = (dir) =>
  readdirSync(dir, { withFileTypes: true })
    .filter(({ name }) => !["node_modules", "dist", "__pycache__"].includes(name))
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(dir, entry.name)) : join(dir, entry.name)));

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 20)) fail(`Node ${process.version} is too old. Use 20.20 or later.`);

// A link leads to packages that belong to another checkout.
if (!lstatSync("node_modules", { throwIfNoEntry: false })?.isSymbolicLink()) {
  ensure("node_modules/.installed", readFileSync("package-lock.json"), () => {
    console.error("Installing packages …");
    npm("ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error");
  });
}

const sources = [...BUILD_FILES, ...SOURCES.flatMap(filesIn)];
ensure("dist/.built", sources.map((file) => `${file} ${statSync(file).mtimeMs}`).join("\n"), () => {
  console.error("Building …");
  rmSync("dist", { recursive: true, force: true });
  npm("run", "--silent", "build");
  npm("run", "--silent", "build:console");
});

const { status } = spawnSync(process.execPath, ["dist/cli.js", "nats-server"], { stdio: ["ignore", "ignore", 2] });
process.exit(status ?? 1);
