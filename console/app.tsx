import { Component, type ReactNode } from "react";
import { keepsNumbersExact } from "./api/json.js";
import { signingIn } from "./api/sign-in.js";
import { SignIn } from "./pages/sign-in.js";
import { Shell } from "./shell.js";
import { language, token } from "./state/preferences.js";
import { useStore } from "./state/store.js";
import { t } from "./text/translate.js";
import { Empty } from "./ui/states.js";

class Fallback extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError = (error: unknown) => ({ error });

  override render() {
    if (this.state.error === undefined) return this.props.children;
    return (
      <Empty icon="warning" title={t("The console met an error")} command={String(this.state.error)}>
        <a href="./">{t("Start again")}</a>
      </Empty>
    );
  }
}

export function App() {
  // Nothing below is memoised on its text, so drawing from here translates the whole page.
  useStore(language);
  const isSignedIn = useStore(token) !== "";
  if (useStore(signingIn)) return null;
  if (!keepsNumbersExact) {
    return (
      <Empty icon="warning" title={t("This browser is too old")}>
        {t("It would round large numbers in payloads. Use Chrome 123, Firefox 135, Safari 18.4 or later.")}
      </Empty>
    );
  }
  return <Fallback>{isSignedIn ? <Shell /> : <SignIn />}</Fallback>;
}
