/** Changes that can be taken back. Copying a run for each attempt to write would make a step's cost grow with the run. */
export class Journal {
  #undo: (() => void)[] = [];

  assign<T extends object>(target: T, fields: Partial<T>): void {
    const before: Partial<T> = {};
    for (const key in fields) before[key] = target[key];
    this.#undo.push(() => Object.assign(target, before));
    Object.assign(target, fields);
  }

  add<T>(set: Set<T>, item: T): void {
    if (set.has(item)) return;
    set.add(item);
    this.#undo.push(() => set.delete(item));
  }

  remove<T>(set: Set<T>, item: T): void {
    if (set.delete(item)) this.#undo.push(() => set.add(item));
  }

  push<T>(list: T[], item: T): void {
    list.push(item);
    this.#undo.push(() => list.pop());
  }

  pop<T>(list: T[]): void {
    const last = list.splice(-1);
    this.#undo.push(() => list.push(...last));
  }

  keep(): void {
    this.#undo = [];
  }

  rollBack(): void {
    for (const undo of this.#undo.reverse()) undo();
    this.#undo = [];
  }
}
