import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/node_modules/**"],
    // Most tests wait on other processes, so more workers than cores pays.
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    env: { REACH_LOG_LEVEL: process.env.REACH_LOG_LEVEL ?? "silent" },
  },
});
