import { Sidecar } from "../sidecar/sidecar.js";

const SIGNAL_EXIT_CODES = { SIGINT: 130, SIGTERM: 143 } as const;

/**
 * Joins the mesh for the length of one command. Ctrl-C aborts `signal`, so that a call is cancelled at its agent too.
 * This module loads the whole sidecar, so commands import it inside their action.
 */
export async function withSidecar(action: (sidecar: Sidecar, signal: AbortSignal) => unknown): Promise<void> {
  const sidecar = await Sidecar.start({ chores: false, logLevel: "error" });
  const interrupt = new AbortController();
  for (const [name, code] of Object.entries(SIGNAL_EXIT_CODES)) {
    process.once(name, () => {
      interrupt.abort();
      void sidecar.close(0).finally(() => process.exit(code));
      process.exitCode = code;
    });
  }
  try {
    await action(sidecar, interrupt.signal);
  } catch (error) {
    if (!interrupt.signal.aborted) throw error;
  } finally {
    await sidecar.close(0);
  }
}
