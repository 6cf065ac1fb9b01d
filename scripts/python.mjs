// The Python environment of the tests and checks. It is made once, in the user's cache.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** The oldest that the SDK supports. */
const PYTHON = "3.10";
const PACKAGES = [
  "fastapi==0.136.3",
  "hatchling==1.32.0",
  "httpx==0.28.1",
  "mypy==1.20.0",
  "pydantic==2.13.3",
  "pytest==9.1.1",
  "pytest-asyncio==1.4.0",
  "ruff==0.16.9",
  "starlette==1.6.0",
  "uvicorn==0.48.0",
];

const version = createHash("sha256")
  .update([PYTHON, ...PACKAGES].join())
  .digest("hex");
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-reach");
const dir = join(cache, `python-${version.slice(0, 12)}`);
const [readyFile, lockFile] = [join(dir, ".ready"), `${dir}.lock`];

const works = (command, ...args) => spawnSync(command, args).status === 0;
const shown = (command, ...args) =>
  spawnSync(command, args, { stdio: ["ignore", 2, 2], timeout: 900_000 }).status === 0;
const interpreter = () =>
  ["bin/python", "Scripts/python.exe", "python.exe"].map((name) => join(dir, name)).find(existsSync);

function withMicromamba() {
  if (!works("micromamba", "--version")) return false;
  console.error("Installing Python and its test packages from conda-forge …");
  const channel = ["--override-channels", "-c", "conda-forge"];
  return shown("micromamba", "create", "-y", "-p", dir, ...channel, `python=${PYTHON}`, "pip", ...PACKAGES);
}

function withPip() {
  const recent = `import sys; sys.exit(sys.version_info < (${PYTHON.replace(".", ", ")}))`;
  const python = ["python3", "python"].find((name) => works(name, "-c", recent));
  if (!python) return false;
  console.error("Installing the Python test packages with pip …");
  return shown(python, "-m", "venv", dir) && shown(interpreter(), "-m", "pip", "install", ...PACKAGES);
}

/** Test files run side by side, and only one may install. */
async function lock() {
  mkdirSync(cache, { recursive: true });
  for (; ; await sleep(200)) {
    try {
      return writeFileSync(lockFile, String(process.pid), { flag: "wx" });
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
    try {
      process.kill(Number(readFileSync(lockFile, "utf8")) || process.pid, 0);
    } catch (error) {
      if (error.code === "ESRCH") rmSync(lockFile, { force: true });
    }
  }
}

/** The path of the interpreter. */
export async function ensurePython() {
  if (existsSync(readyFile)) return interpreter();
  await lock();
  try {
    for (const install of [withMicromamba, withPip]) {
      if (existsSync(readyFile)) break;
      rmSync(dir, { recursive: true, force: true });
      if (install()) writeFileSync(readyFile, "");
    }
  } finally {
    rmSync(lockFile, { force: true });
  }
  if (existsSync(readyFile)) return interpreter();
  throw new Error(`The Python tests need micromamba, or Python ${PYTHON} or later with venv, pip and a package index.`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  // The other tests can still run, and those that need Python fail with this message.
  await ensurePython().then(console.log, ({ message }) => console.error(message));
}
