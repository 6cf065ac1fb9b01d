import { messageOf, ReachError } from "../../protocol/errors.js";
import { plain, printJson } from "../output.js";
import { withSidecar } from "../with-sidecar.js";
import { readPayload } from "../work/request.js";
import * as checks from "./checks.js";

interface DoctorFlags {
  trace?: string;
  capability?: string;
  payload?: string;
  json?: boolean;
}

/** Runs every check that the ones before it allow. The exit code is 1 if any fails. */
export async function doctor({ trace, capability, payload, json }: DoctorFlags): Promise<void> {
  if (payload !== undefined && capability === undefined) {
    throw new ReachError("INVALID_INPUT", "--payload is the input for a real agent. Add --capability.");
  }
  const real =
    capability === undefined ? undefined : { capability, input: await readPayload(payload ?? "{}", "The payload") };
  const findings: ({ check: string } & checks.Finding)[] = [];
  const run = async (check: string, look: () => Promise<checks.Finding>): Promise<boolean> => {
    const finding = await look().catch((error: unknown) => checks.fail(messageOf(error)));
    findings.push({ check, ...finding });
    if (!json) console.log(`${finding.status.padEnd(4)}  ${check.padEnd(11)}  ${plain(finding.detail)}`);
    return finding.status !== "fail";
  };

  if (await run("credentials", checks.checkCredentials)) {
    await withSidecar(async (sidecar) => {
      await run("broker", () => checks.checkBroker(sidecar));
      await run("storage", () => checks.checkStorage(sidecar));
      await run("registry", () => checks.checkRegistry(sidecar));
      await run("index", () => checks.checkIndex(sidecar));
      await run("agents", () => checks.checkAgents(sidecar));
      await run("smoke task", () => checks.checkSmokeTask(sidecar, real));
      if (trace !== undefined) await run("trace", () => checks.checkTrace(sidecar, trace));
    }).catch((error: unknown) => run("broker", () => Promise.reject(error)));
  }
  const healthy = findings.every(({ status }) => status !== "fail");
  if (json) printJson({ healthy, checks: findings });
  // The NATS client keeps its socket to a broker that never greeted it, which would hold the process open.
  if (!healthy) process.stdout.write("", () => process.exit(1));
}
