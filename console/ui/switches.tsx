import { language, theme } from "../state/preferences.js";
import { useStore } from "../state/store.js";
import { t } from "../text/translate.js";
import { Icon } from "./icon.js";

/** Each button shows what it switches to. */
export function Switches() {
  const otherTheme = useStore(theme) === "dark" ? "light" : "dark";
  const otherLanguage = useStore(language) === "en" ? "zh-CN" : "en";
  const themeName = t(otherTheme === "dark" ? "Dark theme" : "Light theme");
  return (
    <>
      <button type="button" className="plain" lang={otherLanguage} onClick={() => language.set(otherLanguage)}>
        {otherLanguage === "en" ? "English" : "中文"}
      </button>
      <button
        type="button"
        className="plain"
        aria-label={themeName}
        title={themeName}
        onClick={() => theme.set(otherTheme)}
      >
        <Icon name={otherTheme} />
      </button>
    </>
  );
}
