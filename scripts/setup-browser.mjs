// Installs what the console's tests need, where it is missing and apt can be used without a password.
import { spawnSync } from "node:child_process";
import { findChromium, NO_CHROMIUM } from "./chromium.mjs";

const run = (command, ...args) => spawnSync(command, args, { encoding: "utf8", timeout: 600_000 });

function apt(...args) {
  const command = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", ...args];
  return process.getuid() === 0 ? run(...command) : run("sudo", "-n", ...command);
}

if (process.platform === "linux" && !process.env.CHROMIUM) {
  const missing = [!findChromium() && "chromium", !run("fc-list", ":lang=zh").stdout && "fonts-wqy-microhei"].filter(
    Boolean,
  );
  if (missing.length > 0 && apt("--version").status === 0) {
    console.log(`Installing ${missing.join(" and ")} for the console's tests.`);
    apt("update");
    const { status, stderr } = apt("install", "-y", "--no-install-recommends", ...missing);
    if (status !== 0) console.error(stderr.trim().split("\n").at(-1));
  }
}
if (!findChromium()) console.error(NO_CHROMIUM);
