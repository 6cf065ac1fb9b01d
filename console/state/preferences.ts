import { savedStore } from "./store.js";

export const language = savedStore("language", (saved) =>
  (saved ?? navigator.language).startsWith("zh") ? "zh-CN" : "en",
);

const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
export const theme = savedStore("theme", (saved) => (saved === "dark" || saved === "light" ? saved : systemTheme()));

/** Empty when nobody is signed in. */
export const token = savedStore("token", (saved) => saved ?? "");

function apply(): void {
  document.documentElement.lang = language.get();
  document.documentElement.dataset.theme = theme.get();
}
apply();
language.subscribe(apply);
theme.subscribe(apply);
