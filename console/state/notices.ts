import { Store } from "./store.js";

export interface Notice {
  id: number;
  tone: "good" | "warn" | "bad";
  text: string;
}

const SHOWN = 3;
const GOOD_NEWS_MS = 4000;

export const notices = new Store<Notice[]>([]);
let lastId = 0;

export const dismiss = (id: number): void => notices.set(notices.get().filter((notice) => notice.id !== id));

/** Good news leaves by itself. Anything else stays until it is dismissed. */
export function notify(tone: Notice["tone"], text: string): void {
  const id = ++lastId;
  notices.set([...notices.get(), { id, tone, text }].slice(-SHOWN));
  if (tone === "good") setTimeout(dismiss, GOOD_NEWS_MS, id);
}
