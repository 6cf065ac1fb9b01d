import { dirname } from "node:path";
import { z } from "zod";
import { createLog } from "../broker/log.js";
import { parseInput, ReachError } from "../protocol/errors.js";
import { type Manifest, manifestSchema } from "../protocol/manifest.js";
import type { Adapted } from "../sidecar/links/adapted.js";

const flagsSchema = z.object({
  a2a: z.string().optional(),
  mcp: z.string().optional(),
  allow: z.array(z.string()).optional(),
  prefix: z.string().optional(),
  agentId: z.string().optional(),
  env: z.array(z.string()).optional(),
});

/** Connects to the A2A agent or MCP server that the flags or the manifest name, if they name one. Flags win. */
export async function openAdapted(
  flags: unknown,
  file: Manifest | undefined,
  path?: string,
): Promise<Adapted | undefined> {
  const { agentId: agent_id, env, ...rest } = parseInput(flagsSchema, flags, "The options");
  const given = Object.entries({ ...rest, agent_id, env: env && Object.fromEntries(env.map(readVariable)) }).filter(
    ([, value]) => value !== undefined,
  );
  const source = rest.a2a ?? rest.mcp;
  if (source === undefined && !file?.a2a && !file?.mcp) {
    if (given.length === 0) return undefined;
    throw new ReachError("INVALID_INPUT", "--allow, --prefix, --agent-id and --env go with --a2a or --mcp. Add one.");
  }
  const base = { agent_id: "agent", ...(source === undefined && { a2a: file?.a2a, mcp: file?.mcp }) };
  const own = parseInput(manifestSchema, { ...base, ...Object.fromEntries(given) }, "The options");
  const manifest = {
    ...file,
    ...own,
    a2a: own.a2a,
    mcp: own.mcp,
    agent_id: agent_id === undefined ? file?.agent_id : own.agent_id,
    cwd: source === undefined && path !== undefined ? dirname(path) : undefined,
    env: { ...file?.env, ...own.env },
  };
  return (await import("../sidecar/links/adapted.js")).adapt(manifest, createLog({}));
}

function readVariable(text: string): [string, string] {
  const [, name = text, value = process.env[name]] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (value !== undefined) return [name, value];
  throw new ReachError("INVALID_INPUT", `--env ${name}: no such variable is set. Set it, or write ${name}=value.`);
}
