import { readFileSync } from "node:fs";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { signInLink } from "../../protocol/sign-in.js";
import { failureOf, range } from "../support/mesh.js";
import { until } from "../support/until.js";
import { openTab, testBrowser } from "./browser.js";
import { emptyMesh, openShop, REFUND, TOKEN } from "./shop.js";

let mesh;
let shop;
let browser;
let page;
let faults;
const requested: string[] = [];

const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const link = (name, within = page) => within.getByRole("link", { name, exact: true });
const row = (text) => page.getByRole("row").filter({ hasText: text });
const panel = () => page.getByRole("complementary");
const sees = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
const confirm = (name) => button(name, page.getByRole("dialog")).click();

/** Moves within the page, as a click on a link does. */
async function visit(view) {
  onTestFinished(() => expect(faults.splice(0)).toEqual([]));
  await page.goto(`${mesh.url}/#/${view}`);
}

beforeAll(async () => {
  [mesh, browser] = await Promise.all([emptyMesh({ heartbeat: "1s" }), testBrowser()]);
  ({ page, faults } = await openTab(browser));
  page.on("request", (request) => requested.push(`${request.url()} ${request.headers().referer}`));
  await page.goto(mesh.link);
  await sees("Live");
  // A fresh mesh is the only empty one, so it is read before the shop opens.
  for (const [view, advice] of Object.entries(EMPTY)) {
    await page.goto(`${mesh.url}/#/${view}`);
    await sees(advice);
  }
  shop = await openShop(mesh);
});

const EMPTY = {
  overview: "No agents are online",
  traces: "No traces yet",
  agents: "agent-reach sidecar agent.yaml",
  tasks: "No tasks yet",
  workflows: "No runs yet",
  schedules: "No schedules",
  costs: "No work was done in this period",
};

test("a task sent from the playground streams, shows why its agent was chosen, and opens its trace", async () => {
  await visit("playground");
  await link("Task").click();
  await page.getByLabel("Capability").fill("story");
  await button("Send").click();
  await sees("Once upon a time");
  expect(await page.getByText("The end").count()).toBe(0);
  shop.ending.open();
  await sees('"The end"');
  await sees("Went to support:shop:1");

  await link("Open trace").click();
  await sees("Completed · support:shop:1", page.getByRole("list", { name: "Hops" }));
  await sees("Chosen because", panel());
});

test("a payload comes back as text, with its 64-bit integers unchanged", async () => {
  const fields = ['"id": 9223372036854775807', '"html": "<img src=x onerror=alert(1)>"', '"名字": "阿达"'];
  await visit("playground?capability=echo");
  await page.getByLabel("Payload").fill("{ id: 1 }");
  await sees("This is not JSON");
  await page.getByLabel("Payload").fill(`{${fields}}`);
  await page.keyboard.press("Control+Enter");
  const shown = `{\n  ${fields.join(",\n  ")}\n}`;
  await until(async () => (await page.locator("pre").allTextContents()).includes(shown));
  expect(await page.locator("main img").count()).toBe(0);

  const task = await shop.client.submit("echo", { id: -9007199254740993n });
  await visit(`tasks?id=${task.id}`);
  await until(async () => (await panel().getByText('"id": -9007199254740993').count()) === 2);
});

test("a trace id leads to the failing hop by keyboard alone", async () => {
  shop.declined.add("A-1");
  const { traceId } = await failureOf(shop.client.call("checkout", { order: "A-1" }));
  await visit("overview");
  await page.keyboard.press("/");
  await page.keyboard.insertText(` ${traceId} `);
  await page.keyboard.press("Enter");
  await sees("Failed · billing:shop:1");
  await link("Show this hop").press("Enter");
  await sees("The bank declined order A-1", page.getByRole("complementary", { name: "card.charge" }));
  await page.keyboard.press("Escape");
  await panel().waitFor({ state: "detached" });
});

test("a failed task is found by its state and retried", async () => {
  shop.declined.add("A-2");
  const task = await shop.client.submit("card.charge", { order: "A-2" });
  await failureOf(task.result());
  await visit("tasks");
  await link("Failed").click();
  await row(task.id.slice(0, 8)).click();
  await sees("The bank declined order A-2", panel());

  shop.declined.clear();
  await button("Retry").click();
  await sees('"paid": "A-2"', panel());
  expect(await task.status()).toMatchObject({ state: "completed", attempt: 2 });
});

test("one task's question is answered, and another task is cancelled", async () => {
  const [asking, delayed] = await Promise.all([
    shop.client.submit("greet"),
    shop.client.submit("echo", 1, { delay: "1h" }),
  ]);
  await visit(`tasks?id=${asking.id}`);
  await sees("Who is there?");
  await page.getByLabel("Your answer").fill("阿达");
  await button("Send answer").click();
  expect(await asking.result()).toEqual({ hello: "阿达" });

  await row(delayed.id.slice(0, 8)).click();
  await button("Cancel task").click();
  await confirm("Cancel task");
  expect(await failureOf(delayed.result())).toMatchObject({ code: "CANCELLED" });
});

test("a saved workflow is started, resumed at a breakpoint, approved, and retried at its failed step", async () => {
  shop.declined.add("A-3");
  await mesh.api("workflows/refund", { method: "PUT", body: JSON.stringify(REFUND) });
  await visit("workflows?view=saved");
  await link("refund").click();
  await page.getByLabel("Input").fill('{"order": "A-3"}');
  await page.getByLabel("Breakpoint").selectOption("order");
  await button("Start a run").click();

  const box = (step, state) =>
    page.getByRole("region", { name: "Steps" }).getByRole("link", { name: new RegExp(`^${step} ${state}`) });
  await box("order", "Paused").waitFor();
  await button("Resume").click();
  await sees("Refund order A-3?");
  await button("Approve").click();
  await box("pay", "Failed").click();

  shop.declined.clear();
  await button("Retry step").click();
  await confirm("Retry step");
  await box("pay", "Completed").waitFor();
  await sees('"paid": "A-3"', panel());
});

test("a schedule is paused and deleted", async () => {
  await mesh.api("schedules/nightly", { method: "PUT", body: '{"cron": "0 2 * * *", "capability": "echo"}' });
  await visit("schedules");
  await row("0 2 * * *").click();
  await button("Pause").click();
  await sees("Paused", row("nightly"));
  await button("Delete").click();
  await confirm("Delete");
  await sees("No schedules");
});

test("a changed weight and a drain change the route, and the playground says why an agent is ruled out", async () => {
  const chosen = async () =>
    (await mesh.api("explain/translate", { method: "POST", body: '{"text":"a"}' })).candidates
      .filter(({ ruled_out }) => !ruled_out)
      .map(({ agent_id }) => agent_id);
  await visit("agents");
  await link("translator:lang:a").click();
  await page.getByLabel("Weight of v1").fill("0");
  await button("Save weights").click();
  await sees("100%", panel());
  expect(await chosen()).toEqual(["translator:lang:b"]);

  await button("Use the manifests' weights").click();
  await sees("80%", panel());
  await link("translator:lang:b").click();
  await button("Drain").click();
  await confirm("Drain");
  await sees("Drained", row("translator:lang:b"));
  expect(await chosen()).toEqual(["translator:lang:a"]);
  await button("Resume").click();
  await button("Drain").waitFor();

  await visit("playground?capability=translate");
  await page.getByLabel("Payload").fill(JSON.stringify({ text: "长".repeat(3001) }));
  await button("Explain only").click();
  await sees(/Ruled out: .*text_length/, row("translator:lang:b"));
});

test("traffic shows in the graph, and its cost breaks down from tenant to capability", async () => {
  await Promise.all(range(3).map(() => shop.client.call("answer", { text: "Hello" }, { tenant: "acme" })));
  await visit("overview");
  const graph = page.getByRole("region", { name: "Mesh" });
  await graph.getByRole("link", { name: /^translator:lang 2 agents · [\d.]+\/s/ }).waitFor();
  await visit("costs");
  await sees("0.006", row("acme"));
  await link("acme").click();
  await sees("0.006", row("translate"));
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download CSV").click()]);
  expect(readFileSync(await download.path(), "utf8")).toMatch(/^translate,.*0\.006/m);
});

test("a long list is paged, each task is on one page, and newer tasks hide no run", async () => {
  const run = await shop.client.run({ name: "older", steps: { only: { capability: "echo" } } });
  const tasks = await Promise.all(range(55).map(() => shop.client.submit("库存查询", {}, { delay: "1h" })));
  const idsWhen = async (length) => {
    const cells = page.locator("tbody code");
    await until(async () => (await cells.count()) === length);
    return cells.allTextContents();
  };
  await visit("tasks?capability=库存查询");
  const newest = await idsWhen(50);
  await link("Older").click();
  expect([...newest, ...(await idsWhen(5))].sort()).toEqual(tasks.map(({ id }) => id.slice(0, 8)).sort());
  await visit("workflows");
  await sees("older", row(run.id.slice(0, 8)));
});

test("a shared link holds no token, asks for one, and opens the same view in the reader's language and theme", async () => {
  await visit("capabilities");
  await link("translate").click();
  const shared = page.url();
  expect(requested.length).toBeGreaterThan(10);
  expect([mesh.link, shared, ...requested, mesh.gateway.output()].filter((text) => text.includes(TOKEN))).toEqual([]);

  const { page: other } = await openTab(browser, { locale: "zh-CN", colorScheme: "dark" });
  const response = await other.goto(signInLink(mesh.url, TOKEN, Date.now() - 3_600_000));
  await sees("该链接已过期", other);
  await other.goto(shared);
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  await other.getByLabel("令牌").fill("错误");
  await button("登录", other).click();
  await sees("网关拒绝了该令牌", other);
  await other.getByLabel("令牌").fill(` ${TOKEN} `);
  await button("登录", other).click();
  await sees("输入 Schema", other.getByRole("complementary", { name: "translate" }));
  expect(await other.locator("html").getAttribute("data-theme")).toBe("dark");

  await button("English", other).click();
  await button("Light theme", other).click();
  await other.reload();
  await sees("Input schema", other);
  expect(await other.locator("html").getAttribute("data-theme")).toBe("light");
});

test("the gateway serves the console's files and no others", async () => {
  for (const name of ["gone.js", "..%2F..%2Fcli.js", "%00"]) {
    expect((await fetch(`${mesh.url}/assets/${name}`)).status, name).toBe(404);
  }
});

test("the console works with the registry down, says when the gateway is gone, and recovers by itself", async () => {
  await mesh.registry.close();
  await visit("playground?capability=库存查询");
  await sees("Registry down", page.getByRole("alert"));
  await button("Send").click();
  await sees('"库存": 7');

  await visit("agents");
  await link("billing:shop:1").waitFor();
  mesh.gateway.kill("SIGKILL");
  await sees("Disconnected", page.getByRole("alert"));
  expect(await link("billing:shop:1").isVisible()).toBe(true);
  await mesh.startGateway();
  await sees("Registry down", page.getByRole("alert"));
});
