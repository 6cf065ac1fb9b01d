import type { Usage } from "../../protocol/usage.js";
import { language } from "../state/preferences.js";

export const NONE = "–";

// Both languages write numbers alike.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const MONEY = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 9 });

export const count = (value: number): string => (value >= 100 ? WHOLE : ROUGH).format(value);

export const rate = (perSecond: number | undefined): string =>
  perSecond ? `${count(Number(perSecond.toPrecision(perSecond < 1 ? 2 : 4)))}/s` : NONE;

export const percent = (share: number): string => `${count(Math.round(share * 1000) / 10)}%`;

export const errorShare = (traffic: { rate: number; error_rate: number } | undefined): string =>
  traffic?.rate ? percent(traffic.error_rate / traffic.rate) : NONE;

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

export function duration(ms: number | null | undefined): string {
  if (ms === null || ms === undefined) return NONE;
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${count(Math.round((100 * ms) / size) / 100)} ${unit}`;
}

export const bytes = (size: number): string =>
  size >= 1e9 ? `${count(size / 1e9)} GB` : `${count(Math.round(size / 1e4) / 100)} MB`;

const isCurrency = (unit: string): boolean => /^[A-Z]{3}$/.test(unit);

export const amount = (value: number, unit: string): string => (isCurrency(unit) ? MONEY : WHOLE).format(value);

export function usage(spent: Usage | undefined): string {
  const shown = Object.entries(spent ?? {}).filter(([unit]) => isCurrency(unit) || unit === "tokens");
  return shown.map(([unit, value]) => `${amount(value, unit)} ${unit}`).join(" · ") || NONE;
}

export const clock = (at: string | number): string => new Date(at).toLocaleTimeString("en", { hourCycle: "h23" });

/** The time alone for today, and with the date otherwise. */
export function moment(at: string | number | undefined): string {
  if (at === undefined) return NONE;
  const date = new Date(at);
  if (date.toDateString() === new Date().toDateString()) return clock(at);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString(language.get(), { year, month: "short", day: "numeric" })} ${clock(at)}`;
}

export const shortId = (id: string): string => id.slice(0, 8);
