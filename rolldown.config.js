import { defineConfig } from "rolldown";

export default defineConfig({
  input: {
    index: "sdk/index.ts",
    testing: "sdk/testing.ts",
    cli: "cli/main.ts",
    keeper: "sidecar/keeper/thread.ts",
  },
  platform: "node",
  external: /^[^./]/,
  output: { dir: "dist", chunkFileNames: "[name]-[hash].js" },
});
