import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { connect } from "../../sdk/index.js";
import { tempDir } from "../support/cleanup.js";
import { launch, launchCli } from "../support/process.js";
import { freePort, until } from "../support/until.js";

const dashboard = JSON.parse(readFileSync("deploy/grafana/dashboards/agent-reach.json", "utf8"));
const { rules } = parse(readFileSync("deploy/prometheus/alerts.yml", "utf8")).groups[0];
const queries = [...dashboard.panels.flatMap(({ targets }) => targets), ...rules].map(({ expr }) =>
  expr.replaceAll("$__rate_interval", "1m"),
);

test("Prometheus scrapes the demo with the shipped config, and every shipped query runs on metrics that exist", async () => {
  const token = crypto.randomUUID();
  const env = { REACH_DIR: join(tempDir(), "mesh"), REACH_TOKEN: token };
  const demo = launchCli(["demo"], { env });
  await until(() => demo.output().includes("The mesh stays up at"), "the demo", 180_000);
  const [, gateway] = await demo.waitFor(/The mesh stays up at http:\/\/([\d.]+:\d+)/);
  const spend = async ({ fail }, ctx) => {
    await ctx.usage({ tokens: 100, cost: 0.01 });
    if (fail) throw new Error("as asked");
  };
  const agent = await connect({ dir: env.REACH_DIR, agentId: "spender", capabilities: { spend } });
  try {
    await (await agent.submit("spend", {})).result();
    await agent.call("spend", { fail: true }, { retries: 4, backoff: 1 }).catch(() => undefined);

    const folder = tempDir();
    cpSync("deploy/prometheus", folder, { recursive: true });
    const config = join(folder, "prometheus.yml");
    writeFileSync(
      config,
      readFileSync(config, "utf8")
        .replace("gateway:7700", gateway)
        .replace("/run/secrets/gateway_token", "token")
        .replaceAll("15s", "1s"),
    );
    writeFileSync(join(folder, "token"), `${token}\n`);
    const address = `127.0.0.1:${await freePort()}`;
    launch("prometheus", [
      `--config.file=${config}`,
      `--storage.tsdb.path=${folder}/data`,
      `--web.listen-address=${address}`,
    ]);
    const ask = async (path) => {
      const answer = await (await fetch(`http://${address}/api/v1/${path}`)).json();
      expect(answer, decodeURIComponent(path)).toMatchObject({ status: "success" });
      return answer.data;
    };
    const query = async (text) => (await ask(`query?query=${encodeURIComponent(text)}`)).result;
    await until(async () => (await query('rate(reach_requests_total{capability="welcome"}[1m]) > 0')).length > 0);

    const names = await ask("label/__name__/values");
    for (const text of queries) {
      await query(text);
      for (const name of text.match(/reach_\w+/g)) expect(names, text).toContain(name);
    }
    const drawn = queries.slice(0, dashboard.panels.length).filter((text) => !text.endsWith("> 0"));
    for (const text of drawn) expect(await query(text), text).not.toEqual([]);
    const loaded = async () => (await ask("rules")).groups[0].rules;
    await until(async () => (await loaded()).every(({ health }) => health === "ok"));
    expect(await loaded()).toHaveLength(rules.length);
  } finally {
    await agent.close();
    demo.kill();
    await demo.exited;
  }
});
