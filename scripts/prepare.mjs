// npm runs this in a clone for `npm ci`, and when another project installs this one from git or from a folder.
// Only the other project needs the build, and only the parts of it that are missing.
import { spawnSync } from "node:child_process";
import { existsSync, realpathSync, rmSync } from "node:fs";
import { sep } from "node:path";

const BUILDS = { build: "dist/cli.js", "build:console": "dist/console", "build:types": "dist/types" };

const startedHere = `${realpathSync(process.env.INIT_CWD ?? ".")}${sep}`.startsWith(`${realpathSync(".")}${sep}`);
const fresh = process.argv.includes("--fresh");
const isLinked = process.env.npm_config_global === "true" || process.env.npm_command === "link";

// Chunks of earlier builds must not be packed.
if (fresh) rmSync("dist", { recursive: true, force: true });
if (fresh || !startedHere || isLinked) {
  for (const [script, output] of Object.entries(BUILDS)) {
    if (existsSync(output)) continue;
    // npm is a script on Windows, which only a shell can start.
    const options = { stdio: ["ignore", 2, 2], shell: process.platform === "win32" };
    if (spawnSync("npm", ["run", "--silent", script], options).status !== 0) {
      console.error(`error: agent-reach could not be built. Run \`npm ci\` in ${process.cwd()}, and try again.`);
      process.exit(1);
    }
  }
}
