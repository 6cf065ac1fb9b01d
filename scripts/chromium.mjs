import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const ON_MACOS = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";

export const NO_CHROMIUM =
  "The console's tests need Chromium. Install it (on Debian: sudo apt-get install chromium fonts-wqy-microhei), or set CHROMIUM to its path.";

export function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const usual = [...NAMES.flatMap((name) => folders.map((folder) => join(folder, name))), ON_MACOS];
  return (process.env.CHROMIUM ? [process.env.CHROMIUM] : usual).find((path) => existsSync(path));
}
