import { refusal } from "../api/client.js";
import { token } from "../state/preferences.js";
import { useStore } from "../state/store.js";
import { t } from "../text/translate.js";
import { Payload } from "../ui/payload.js";
import { Switches } from "../ui/switches.js";

function signIn(form: FormData): void {
  const typed = String(form.get("token")).trim();
  refusal.set(undefined);
  token.set(typed.replace(/^bearer\s+/i, ""));
}

/** The URL stays as it is, so a shared link opens its view after this. */
export function SignIn() {
  const refused = useStore(refusal);
  return (
    <main className="sign-in">
      <form className="card stack" action={signIn}>
        <h1 className="brand">
          <img src="logo.svg" alt="" /> Agent-Reach
        </h1>
        <p className="muted">{t("To sign in, paste the token that this command prints.")}</p>
        <Payload text="agent-reach token" />
        {refused && (
          <p className="callout bad" role="alert">
            {t(refused)}
          </p>
        )}
        <label className="field">
          {t("Token")}
          <input name="token" type="password" required autoComplete="off" />
        </label>
        <button type="submit" className="primary">
          {t("Sign in")}
        </button>
      </form>
      <div className="row">
        <Switches />
      </div>
    </main>
  );
}
