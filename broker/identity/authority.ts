import { instanceOf, roleOf } from "../../protocol/names.js";
import { principalOf, subjects, toToken } from "../../protocol/subjects.js";
import { type Issued, type MeshRecord, nowInSeconds } from "../mesh-folder.js";
import { formatCreds } from "./creds-file.js";
import { GRANTS } from "./grants.js";
import { Key } from "./keys.js";

const UNLIMITED = { subs: -1, data: -1, payload: -1 };
const ACCOUNT_LIMITS = { ...UNLIMITED, imports: -1, exports: -1, wildcards: true, conn: -1, leaf: 0 };
/** How long the broker waits for the answer to a plain client's call. Its default is two minutes. */
const LONGEST_CALL_NANOS = 86_400e9;

/**
 * Signs a mesh's accounts and users. Members share the account MESH with the storage, and the key that signs a
 * member fixes its grants. Each plain client has an account of its own, so the broker states who is calling.
 */
export class Authority {
  readonly #secret: string;

  constructor(secret: string) {
    this.#secret = secret;
  }

  get systemAccount(): string {
    return this.#account("SYS").publicKey;
  }

  operatorJwt(): string {
    const operator = this.#operator();
    const nats = { type: "operator", system_account: this.systemAccount } as const;
    return operator.signJwt({ sub: operator.publicKey, name: "agent-reach", iat: 1, nats });
  }

  /** Every account's JWT, by its public key. */
  accountJwts(record: MeshRecord): Record<string, string> {
    const clients = new Set(record.issued.map(({ id }) => id).filter((id) => roleOf(id) === "client"));
    const accounts: [name: string, fields: object][] = [
      ["SYS", { limits: ACCOUNT_LIMITS }],
      ["MESH", this.#meshAccount(record)],
      ...Array.from(clients, (id): [string, object] => [id, this.#clientAccount(id)]),
    ];
    const operator = this.#operator();
    return Object.fromEntries(
      accounts.map(([name, fields]) => {
        const sub = this.#account(name).publicKey;
        const nats = { type: "account", ...fields, revocations: revocations(record.issued, name) } as const;
        return [sub, operator.signJwt({ sub, name, iat: record.signed_at, nats })];
      }),
    );
  }

  /** New credentials for a valid id. They work with no change at the broker, unless they are a client's first. */
  mint(id: string, expiresAt?: number): { creds: string; key: string; issuedAt: number } {
    const account = this.#account(accountOf(id));
    const isMember = accountOf(id) === "MESH";
    const signer = isMember ? this.#signer(roleOf(id)) : account;
    const user = Key.newUser();
    const issuedAt = nowInSeconds();
    const nats = { type: "user", ...(isMember ? { issuer_account: account.publicKey } : UNLIMITED) } as const;
    const jwt = signer.signJwt({ sub: user.publicKey, name: nameOf(id), iat: issuedAt, exp: expiresAt, nats });
    return { creds: formatCreds(jwt, user), key: user.publicKey, issuedAt };
  }

  /** For updating accounts on a running broker. They are never written down. */
  mintSystemUser(): string {
    const user = Key.newUser();
    const nats = { type: "user", ...UNLIMITED } as const;
    const claims = { sub: user.publicKey, name: "system", iat: nowInSeconds(), nats };
    return formatCreds(this.#account("SYS").signJwt(claims), user);
  }

  #meshAccount(record: MeshRecord): object {
    const jetstream = { disk_storage: record.storage_bytes, mem_storage: -1, streams: -1, consumer: -1 };
    return {
      limits: { ...ACCOUNT_LIMITS, ...jetstream, max_ack_pending: -1 },
      signing_keys: Object.entries(GRANTS).map(([role, { publish, subscribe }]) => ({
        kind: "user_scope",
        key: this.#signer(role).publicKey,
        role,
        template: { ...UNLIMITED, pub: { allow: publish }, sub: { allow: subscribe } },
      })),
      // Open to any account, because only this authority can make one.
      exports: PUBLIC_VERBS.map((verb) => ({
        type: "service",
        subject: subjects.client("*", verb, ">"),
        response_threshold: LONGEST_CALL_NANOS,
      })),
    };
  }

  #clientAccount(id: string): object {
    const account = this.#account("MESH").publicKey;
    return {
      limits: ACCOUNT_LIMITS,
      imports: PUBLIC_VERBS.map((verb) => ({
        type: "service",
        account,
        subject: subjects.client(toToken(instanceOf(id)), verb, ">"),
        local_subject: subjects.public(verb, ">"),
      })),
    };
  }

  #operator(): Key {
    return Key.derive(this.#secret, "operator", "operator");
  }

  #account(name: string): Key {
    return Key.derive(this.#secret, "account", name);
  }

  #signer(role: string): Key {
    return this.#account(`MESH signer ${role}`);
  }
}

const PUBLIC_VERBS = ["call", "submit", "result"] as const;

const accountOf = (id: string): string => (roleOf(id) === "client" ? id : "MESH");

/** A user's name is its principal, in which an open instance stays a wildcard. */
const nameOf = (id: string): string => principalOf(id).replace(/\.%2A$/, ".*");

function revocations(issued: Issued[], account: string): Record<string, number> {
  const revoked = issued.filter(({ id, revoked_at }) => revoked_at !== undefined && accountOf(id) === account);
  // A revocation covers the JWTs issued up to its time.
  return Object.fromEntries(revoked.map(({ key, issued_at }) => [key, issued_at + 1]));
}
