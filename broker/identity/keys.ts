// NATS keys and JWTs on Node's own Ed25519. The NATS libraries sign in plain JavaScript, which would add a tenth
// of a second to every start, and their JWT encoder cannot write a name outside Latin-1.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  hkdfSync,
  type KeyObject,
  randomBytes,
  sign,
} from "node:crypto";
import { Prefix } from "@nats-io/nkeys";
import { Codec } from "@nats-io/nkeys/lib/codec.js";

const PREFIXES = { operator: Prefix.Operator, account: Prefix.Account, user: Prefix.User };
const PKCS8_HEADER = Buffer.from("302e020100300506032b657004220420", "hex");

const text = (bytes: Uint8Array): string => Buffer.from(bytes).toString();
const segment = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

export interface Claims {
  /** The public key of what the JWT describes. */
  sub: string;
  name: string;
  /** Seconds since 1970. */
  iat: number;
  exp?: number;
  nats: { type: keyof typeof PREFIXES; [field: string]: unknown };
}

export class Key {
  readonly publicKey: string;
  readonly seed: string;
  readonly #secret: KeyObject;

  private constructor(prefix: Prefix, raw: Uint8Array) {
    this.#secret = createPrivateKey({ key: Buffer.concat([PKCS8_HEADER, raw]), format: "der", type: "pkcs8" });
    const point = createPublicKey(this.#secret).export({ format: "der", type: "spki" }).subarray(-32);
    this.publicKey = text(Codec.encode(prefix, point));
    this.seed = text(Codec.encodeSeed(prefix, raw));
  }

  static newUser(): Key {
    return new Key(Prefix.User, randomBytes(32));
  }

  static fromSeed(seed: string): Key {
    const { prefix, buf } = Codec.decodeSeed(Buffer.from(seed));
    return new Key(prefix, buf);
  }

  /** The same key for the same secret and label, so a mesh has one secret to keep. */
  static derive(secret: string, kind: keyof typeof PREFIXES, label: string): Key {
    return new Key(PREFIXES[kind], new Uint8Array(hkdfSync("sha256", secret, kind, label, 32)));
  }

  sign(message: string): string {
    return sign(null, Buffer.from(message), this.#secret).toString("base64url");
  }

  signJwt(claims: Claims): string {
    const body = { ...claims, iss: this.publicKey, nats: { ...claims.nats, version: 2 } };
    const jti = createHash("sha256").update(JSON.stringify(body)).digest("hex");
    const signed = `${segment({ typ: "JWT", alg: "ed25519-nkey" })}.${segment({ ...body, jti })}`;
    return `${signed}.${this.sign(signed)}`;
  }
}
