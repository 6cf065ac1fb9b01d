import { language } from "../state/preferences.js";
import { COMMON } from "./chinese/common.js";
import { MESH } from "./chinese/mesh.js";
import { WORK } from "./chinese/work.js";

const CHINESE = { ...COMMON, ...MESH, ...WORK };

/** English is the key, so the compiler refuses a phrase that has no translation. */
export type Phrase = keyof typeof CHINESE;

export function t(phrase: Phrase, values: Record<string, string | number> = {}): string {
  const text = language.get() === "en" ? phrase : CHINESE[phrase];
  return text.replace(/\{(\w+)\}/g, (_, name: string) => String(values[name]));
}
