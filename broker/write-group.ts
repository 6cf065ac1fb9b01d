import type { ReachError } from "../protocol/errors.js";
import type { Write } from "./batch.js";

/** Writes that are stored together, in consecutive sequences, or not at all. */
export interface Commit {
  writes: Write[];
  deadline: number;
  /** An earlier send got no answer, so it may have been stored. */
  resent: boolean;
  resolve: (firstSeq: number | undefined) => void;
  reject: (error: ReachError) => void;
}

const MAX_GROUP_WRITES = 900;
const MAX_GROUP_LENGTH = 2 * 1024 * 1024;

/** The commits that will share a batch. */
export class Group {
  readonly commits: Commit[] = [];
  readonly #checked = new Set<string>();
  #count = 0;
  #length = 0;

  /** Takes what fits, and returns the rest. The broker allows one compare-and-set for each subject in a batch. */
  take(waiting: Commit[]): Commit[] {
    const later: Commit[] = [];
    for (const [at, commit] of waiting.entries()) {
      const { writes } = commit;
      const full = this.#count + writes.length > MAX_GROUP_WRITES || this.#length > MAX_GROUP_LENGTH;
      if (full && this.#count > 0) return later.concat(waiting.slice(at));
      if (writes.some(({ subject }) => this.#checked.has(subject))) later.push(commit);
      else this.#add(commit);
    }
    return later;
  }

  #add(commit: Commit): void {
    this.commits.push(commit);
    this.#count += commit.writes.length;
    for (const write of commit.writes) {
      if (write.expect !== undefined || write.headers) this.#checked.add(write.subject);
      this.#length += write.body.length;
    }
  }
}
