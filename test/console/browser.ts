import { chromium } from "playwright-core";
import { findChromium, NO_CHROMIUM } from "../../scripts/chromium.mjs";
import { cleanUp } from "../support/cleanup.js";

export async function testBrowser() {
  const executablePath = findChromium();
  if (!executablePath) throw new Error(NO_CHROMIUM);
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  cleanUp(() => browser.close());
  return browser;
}

/** A tab in a profile of its own. `faults` gathers uncaught errors and whatever the page's security policy blocked. */
export async function openTab(browser, options = {}) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 900 },
    locale: "en-US",
    reducedMotion: "reduce",
    ...options,
  });
  cleanUp(() => context.close());
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  return { page, faults };
}
