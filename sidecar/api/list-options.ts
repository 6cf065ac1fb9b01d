/** The options that a query or a message may give more than once. */
export const LIST_OPTIONS: ReadonlySet<string> = new Set(["requires", "prefers"]);
