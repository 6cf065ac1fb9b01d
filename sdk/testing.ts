import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { startLocalBroker } from "../broker/local-broker.js";
import { parseInput } from "../protocol/errors.js";
import type { SettingsText } from "../protocol/settings.js";
import { Registry } from "../registry/registry.js";
import type { CapabilityDefinition, Handler } from "./capability.js";
import { connect } from "./connect.js";
import type { ConnectOptions } from "./connect-options.js";
import type { Context } from "./context.js";
import type { Mesh } from "./mesh.js";
import { optionsSchema } from "./values.js";

export interface TestMeshOptions {
  /** Mesh-wide settings, such as `{ lease: "1s" }`. */
  settings?: SettingsText;
  /** Runs every `idempotent` handler twice for each attempt, to show whether it really is safe to repeat. */
  deliverTwice?: boolean;
}

export interface TestMesh {
  /** The mesh folder. */
  readonly dir: string;
  /** Leads a child process to this mesh, whatever other mesh the environment names. */
  readonly env: Record<string, string>;
  /** `connect`, for this mesh. What it returns is closed with the mesh. */
  connect: typeof connect;
  /** Stops everything, and removes the folder. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

const testMeshSchema = optionsSchema({ settings: z.record(z.string(), z.string()), deliverTwice: z.boolean() });

/** A throwaway mesh for one test or one file: a real nats-server and a registry, on a free loopback port. */
export async function startTestMesh(options: TestMeshOptions = {}): Promise<TestMesh> {
  const { settings, deliverTwice } = parseInput(testMeshSchema, options, "The options");
  const dir = await mkdtemp(join(tmpdir(), "agent-reach-"));
  const undo: (() => Promise<unknown>)[] = [() => rm(dir, { recursive: true, force: true, maxRetries: 5 })];
  const members: Promise<Mesh>[] = [];
  const close = async () => {
    await Promise.allSettled(members.splice(0).map(async (member) => (await member).close({ grace: 0 })));
    for (const step of undo.splice(0).reverse()) await step();
  };

  try {
    const broker = await startLocalBroker({ dir, port: 0, settings });
    undo.push(() => broker.stop());
    const registry = await Registry.start({ location: { dir }, settings, logLevel: "warn" });
    undo.push(() => registry.close());
  } catch (error) {
    await close();
    throw error;
  }

  return {
    dir,
    env: {
      REACH_DIR: dir,
      NATS_URL: "",
      NATS_CREDS: "",
      NATS_CA: "",
      NATS_CERT: "",
      NATS_KEY: "",
      REACH_SIDECAR_URL: "",
    },
    connect(given = {}) {
      const member = connect({ logLevel: "warn", ...(deliverTwice ? repeating(given) : given), dir });
      members.push(member);
      return member;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

function repeating<Inputs, Outputs>(options: ConnectOptions<Inputs, Outputs>): ConnectOptions<Inputs, Outputs> {
  const entries = Object.entries<Handler | CapabilityDefinition>(options.capabilities ?? {}).map(([name, given]) => {
    const mayRepeat = typeof given !== "function" && (given.idempotent || given.preemptible);
    return [name, mayRepeat ? { ...given, handler: twice(given.handler) } : given];
  });
  return { ...options, capabilities: Object.fromEntries(entries) };
}

/** As after a lost receipt: the first run has all its effects, but the caller hears only of the second. */
const twice =
  (handler: Handler): Handler =>
  async (input, ctx) => {
    const get = (_: unknown, member: string | symbol) =>
      member === "emit" ? async () => {} : Reflect.get(ctx, member);
    await handler(structuredClone(input), new Proxy<Context>(ctx, { get }));
    return handler(input, ctx);
  };
