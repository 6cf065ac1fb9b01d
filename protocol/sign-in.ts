// A sign-in link is printed, so it ends up in logs and in a browser's history. It therefore carries a code that
// expires, and never the token. The code is signed with the token, so a gateway needs no record of it.
import { createHmac, timingSafeEqual } from "node:crypto";

const VALID_MS = 3_600_000;

const codeFor = (token: string, until: number): string =>
  `${until}.${createHmac("sha256", token).update(`sign-in v1 ${until}`).digest("base64url").slice(0, 32)}`;

export const signInLink = (url: string, token: string, now: number): string =>
  `${url}/#sign-in=${codeFor(token, now + VALID_MS)}`;

export function isSignInCode(code: string, token: string, now: number): boolean {
  const until = Number.parseInt(code, 10);
  const [given, wanted] = [Buffer.from(code), Buffer.from(codeFor(token, until))];
  return until > now && given.length === wanted.length && timingSafeEqual(given, wanted);
}
