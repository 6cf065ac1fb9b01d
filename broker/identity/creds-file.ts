import type { Authenticator } from "@nats-io/transport-node";
import { z } from "zod";
import { ReachError } from "../../protocol/errors.js";
import { Key } from "./keys.js";

const claimsSchema = z.object({ name: z.string().default(""), exp: z.number().optional() });

export const formatCreds = (jwt: string, key: Key): string => `-----BEGIN NATS USER JWT-----
${jwt}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
${key.seed}
------END USER NKEY SEED------
`;

/** `what` names the file in the error, which never quotes its content. */
export function parseCreds(text: string, what = "The credentials file") {
  const [jwt = "", body = ""] = /eyJ[\w-]+\.([\w-]+)\.[\w-]+/.exec(text) ?? [];
  try {
    const claims = claimsSchema.parse(JSON.parse(Buffer.from(body, "base64url").toString()));
    return { ...claims, jwt, key: Key.fromSeed(/\bSU[A-Z2-7]{56}\b/.exec(text)?.[0] ?? "") };
  } catch {
    throw new ReachError("SETUP", `${what} holds no NATS credentials. Make some with \`agent-reach creds issue\`.`);
  }
}

export function authenticatorFor(creds: string): Authenticator {
  const { jwt, key } = parseCreds(creds);
  return (nonce = "") => ({ jwt, nkey: key.publicKey, sig: key.sign(nonce) });
}
