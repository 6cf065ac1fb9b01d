import { token } from "../state/preferences.js";
import { signInCode } from "../state/route.js";
import { Store } from "../state/store.js";
import { post, problemOf, refusal } from "./client.js";

export const signingIn = new Store(false);

/** Trades the code of a sign-in link for the token. A link that fails signs nobody out. */
async function redeem(): Promise<void> {
  const code = signInCode.get();
  if (code === undefined) return;
  signInCode.set(undefined);
  signingIn.set(true);
  try {
    token.set((await post<{ token: string }>("sign-in", { body: JSON.stringify({ code }) })).token);
    refusal.set(undefined);
  } catch (error) {
    refusal.set(
      problemOf(error).code === "FORBIDDEN"
        ? "This link has expired, or it is another gateway's."
        : "The gateway does not answer.",
    );
  }
  signingIn.set(false);
}

signInCode.subscribe(redeem);
void redeem();
