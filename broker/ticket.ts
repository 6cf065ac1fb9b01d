import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { MeshRole } from "../protocol/names.js";
import { randomId } from "./random-id.js";

/** Where the mesh is. What is left out comes from NATS_URL, NATS_CREDS and REACH_DIR. */
export interface MeshLocation {
  dir?: string;
  natsUrl?: string;
  /** The path of a credentials file. */
  natsCreds?: string;
}

/**
 * Who wants to connect. An agent id that ends in `:*` leaves the instance open: the credentials name it, or it is
 * made unique. A member that only calls takes the identity of its NATS_CREDS, if it has any, and else `role`.
 */
export type Applicant = { agentId: string } | { role: Extract<MeshRole, "operator" | "gateway" | "registry"> };

/** All that a connection needs. Plain data, so that the keeper thread can be given one. */
export interface Ticket {
  /** The member's full id, which the credentials allow. */
  id: string;
  servers: string[];
  /** The text of a credentials file. */
  creds?: string;
}

export async function obtainTicket(location: MeshLocation, applicant: Applicant): Promise<Ticket> {
  const wanted = "agentId" in applicant ? applicant.agentId : `${applicant.role}:mesh:*`;
  const id = wanted.replace(/\*$/, randomId(8));
  const url = location.natsUrl ?? (location.dir ? undefined : process.env.NATS_URL);
  if (url) return { id, servers: [url] };
  const dir = location.dir ?? process.env.REACH_DIR ?? ".agent-reach";
  return { id, servers: JSON.parse(readFileSync(join(dir, "broker.json"), "utf8")).servers };
}
