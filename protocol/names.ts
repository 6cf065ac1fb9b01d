import { createHash } from "node:crypto";
import { z } from "zod";

const ID_PART = /^[\p{L}\p{M}\p{N}_.@-]{1,64}$/u;
const MAX_TAG_LENGTH = 128;

export const isIdPart = (part: string): boolean => ID_PART.test(part);

export const agentIdSchema = z.string().refine((id) => {
  const parts = id.split(":");
  return parts.length === 3 && parts.every(isIdPart);
}, "must be type:domain:instance, each part 1 to 64 letters, digits or _ . @ -, such as writer:content:prod-01");

/** The mesh's own members have ids of the form `<role>:mesh:<instance>`. Every other id is an agent's. */
export const MESH_ROLES = ["operator", "gateway", "registry", "client", "peer"] as const;
export type MeshRole = (typeof MESH_ROLES)[number];

export const meshId = (role: MeshRole, instance: string): string => `${role}:mesh:${instance}`;

export function roleOf(id: string): MeshRole | "agent" {
  return MESH_ROLES.find((role) => id.startsWith(`${role}:mesh:`)) ?? "agent";
}

/** Whether an id stands for another mesh. */
export const isPeer = (id: string): boolean => id.startsWith("peer:mesh:");

/** `type:domain`: what versions and replicas of one agent share. */
export const serviceOf = (agentId: string): string => agentId.slice(0, agentId.lastIndexOf(":"));
export const instanceOf = (agentId: string): string => agentId.slice(agentId.lastIndexOf(":") + 1);

/** Whether an operator's target, which is an agent id or a `type:domain`, takes in this agent. */
export const covers = (target: string, agentId: string): boolean => target === agentId || target === serviceOf(agentId);

/** Tags that differ only in case, outer spaces or Unicode form are one tag. */
export function normalizeTag(tag: string): string {
  return /^[a-z0-9._*-]*$/.test(tag) ? tag : tag.normalize("NFKC").trim().toLowerCase();
}

/** A tag, alias, intent or partial tag, as a request names it. */
export const tagSchema = z
  .string()
  .transform(normalizeTag)
  .pipe(
    z
      .string()
      .min(1, "a capability needs a name")
      .max(MAX_TAG_LENGTH, `a capability's name is at most ${MAX_TAG_LENGTH} characters`)
      .regex(/^[^\p{Cc}\p{Cs}]*$/u, "a capability's name cannot hold control characters"),
  );

/** A tag as an agent offers it. */
export const exactTagSchema = tagSchema.refine(
  (tag) => !tag.includes("*"),
  "an offered capability cannot hold *, which requests use for partial tags",
);

/** 128 bits in hex, the same for the same parts. For ids that every process must derive alike. */
export function digest(...parts: (string | number)[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
}
