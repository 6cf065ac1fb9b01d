import type { MeshRole } from "../protocol/names.js";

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
  const id = "agentId" in applicant ? applicant.agentId : `${applicant.role}:mesh:${process.pid}`;
  return { id, servers: [location.natsUrl ?? process.env.NATS_URL ?? "127.0.0.1:4222"] };
}
