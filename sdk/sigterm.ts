interface Closable {
  close(): Promise<void>;
}

const agents = new Set<Closable>();

/** Stops an agent gracefully on SIGTERM, unless the program listens for that itself. Returns the undo. */
export function closeOnSigterm(agent: Closable): () => void {
  // First in line, so that a `once` listener of the program's is still there to be counted.
  if (agents.size === 0) process.prependListener("SIGTERM", onSigterm);
  agents.add(agent);
  return () => {
    agents.delete(agent);
    if (agents.size === 0) process.off("SIGTERM", onSigterm);
  };
}

async function onSigterm(): Promise<void> {
  if (process.listenerCount("SIGTERM") > 1) return;
  // A second SIGTERM then ends the process at once.
  process.off("SIGTERM", onSigterm);
  const outcomes = await Promise.allSettled([...agents].map((agent) => agent.close()));
  process.exit(outcomes.some(({ status }) => status === "rejected") ? 1 : 0);
}
