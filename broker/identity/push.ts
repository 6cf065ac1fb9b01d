import { z } from "zod";
import { ReachError } from "../../protocol/errors.js";
import { dial } from "../dial.js";
import type { MeshFolder } from "../mesh-folder.js";
import { obtainTicket } from "../ticket.js";
import { Authority } from "./authority.js";

const answerSchema = z.object({ error: z.object({ description: z.string() }).optional() });

/** Sends every account to the running broker, which applies and keeps it. Nodes that are down catch up later. */
export async function pushAccounts(folder: MeshFolder): Promise<void> {
  const authority = new Authority(folder.secret());
  const ticket = await obtainTicket({ dir: folder.dir, natsUrl: process.env.NATS_URL }, { role: "operator" });
  const nc = await dial({ ...ticket, creds: authority.mintSystemUser() }, { reconnect: false });
  try {
    for (const jwt of Object.values(authority.accountJwts(folder.read()))) {
      const answer = await nc.request("$SYS.REQ.CLAIMS.UPDATE", jwt, { timeout: 10_000 });
      const { error } = answerSchema.parse(answer.json());
      if (error) throw new ReachError("SETUP", `The broker refused an account: ${error.description}`);
    }
  } finally {
    await nc.close();
  }
}
