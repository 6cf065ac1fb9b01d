import { ApiTokens } from "../../broker/api-tokens.js";
import { signInLink } from "../../protocol/sign-in.js";

/** The link that signs in to the console of a mesh folder's gateway. */
export function consoleLink(dir: string, url: string): string {
  const gateway = new ApiTokens(dir).find();
  return gateway ? signInLink(url, gateway.token, Date.now()) : url;
}
