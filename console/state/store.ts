import { useSyncExternalStore } from "react";

/** A value that lives outside React, and that components may follow. */
export class Store<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  readonly get = (): T => this.#value;

  set(value: T): void {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };
}

export const useStore = <T>(store: Store<T>): T => useSyncExternalStore(store.subscribe, store.get);

/** A store that outlives the page, and that all tabs share. */
export function savedStore<T extends string>(name: string, read: (saved: string | null) => T): Store<T> {
  const key = `agent-reach.${name}`;
  const store = new Store(read(localStorage.getItem(key)));
  store.subscribe(() => localStorage.setItem(key, store.get()));
  addEventListener("storage", (event) => event.key === key && store.set(read(event.newValue)));
  return store;
}
