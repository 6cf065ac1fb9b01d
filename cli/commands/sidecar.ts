import { type Command, Option } from "commander";
import { ReachError } from "../../protocol/errors.js";
import { parsePort } from "../mesh/flags.js";
import { stopOnSignal } from "../signals.js";
import { collectStartGarbage } from "../v8.js";
import { collect } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("sidecar")
    .description("run a sidecar beside an HTTP, A2A or MCP agent; with none, a gateway that only calls")
    .argument("[manifest]", "the agent's YAML or JSON file")
    .option("--a2a <url>", "offer the skills of this A2A agent")
    .option("--mcp <command or url>", "offer the tools of this MCP server")
    .option("--allow <names>", "only these skills or tools, such as read_*,search; repeatable", collect)
    .option("--prefix <name>", "offer each skill or tool as <name>.<its own name>")
    .option("--agent-id <id>", "the A2A or MCP agent's id; the default comes from its own name")
    .option("--env <name[=value]>", "a variable for the MCP server's command; repeatable", collect)
    .option("--port <port>", "the HTTP API's port; 0 picks a free one", parsePort, 7701)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .addOption(new Option("--report-url <url>", "the API's URL as the agent sees it").env("REACH_REPORT_URL"))
    .option("--allow-host <name>", "another name that the API is reached by; repeatable", collect)
    .option("--allow-origin <origin>", "a site whose pages may use the API; repeatable", collect)
    .option("--grace <duration>", "how long running work may go on after SIGTERM", "25s")
    .option("--stop-with-stdin", "stop when standard input closes, and so with the process that started it")
    .option("--check", "check the manifest, print its card and exit")
    .action(async (file: string | undefined, flags: unknown) => {
      const { readFlags } = await import("../sidecar-flags.js");
      const { check, grace, stopWithStdin, ...options } = readFlags(flags);
      const declared = file === undefined ? undefined : await (await import("../read-manifest.js")).readManifest(file);
      const { manifest = declared, link } =
        (await (await import("../adapted-agent.js")).openAdapted(flags, declared, file)) ?? {};
      if (check) {
        await link?.close?.();
        if (!manifest) {
          throw new ReachError(
            "INVALID_INPUT",
            "--check needs a manifest, as in `agent-reach sidecar agent.yaml --check`.",
          );
        }
        const spec = (await import("../../protocol/manifest.js")).specOf(manifest);
        (await import("../../protocol/card-checks.js")).checkCard(spec);
        return (await import("../output.js")).printJson(spec);
      }
      const { Standalone } = await import("../../sidecar/api/standalone.js");
      const starting = Standalone.start({ ...options, manifest, link });
      stopOnSignal(async () => (await starting).close(grace), { stopWithStdin });
      const { sidecar, url } = await starting;
      console.log(`${sidecar.id} is ready at ${url}`);
      process.send?.({ ready: true, url });
      collectStartGarbage();
    });
}
