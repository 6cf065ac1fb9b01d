// The whole view is in the URL's fragment, so any view can be shared as a link and none of it reaches a server's log.
import { Store, useStore } from "./store.js";

export type Params = Record<string, string | number | undefined>;

export interface Route {
  page: string;
  params: Record<string, string | undefined>;
}

export function queryString(params: Params): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

export const linkTo = (page: string, params: Params = {}): string => `#/${page}${queryString(params)}`;

/** The code of a sign-in link that was just opened. */
export const signInCode = new Store<string | undefined>(undefined);

function readRoute(): Route {
  const [, code] = /^#sign-in=(.*)/.exec(location.hash) ?? [];
  if (code !== undefined) {
    history.replaceState(null, "", linkTo("overview"));
    signInCode.set(code);
  }
  const [, page, query] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { page: page || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

const route = new Store(readRoute());
addEventListener("hashchange", () => route.set(readRoute()));

export const useRoute = (): Route => useStore(route);

export function go(link: string): void {
  location.hash = link;
}

/** A link to this view with some parameters changed. */
export const linkWith = (changes: Params): string => linkTo(route.get().page, { ...route.get().params, ...changes });

/** Changes a filter, which returns to the first page and adds no step to the browser's history. */
export function setFilter(changes: Params): void {
  history.replaceState(null, "", linkWith({ page: undefined, before: undefined, ...changes }));
  route.set(readRoute());
}
