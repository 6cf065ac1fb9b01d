// Exits with 0 while the sidecar in this container is ready. HEALTH_PORT is its --port.
const url = `http://127.0.0.1:${process.env.HEALTH_PORT || 7701}/readyz`;
const response = await fetch(url, { signal: AbortSignal.timeout(4000) }).catch(() => undefined);
process.exit(response?.ok ? 0 : 1);
