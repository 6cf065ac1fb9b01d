import { existsSync } from "node:fs";
import { defineConfig } from "rolldown";

export default defineConfig({
  input: {
    index: "sdk/index.ts",
    testing: "sdk/testing.ts",
    cli: "cli/main.ts",
    keeper: "sidecar/keeper/thread.ts",
  },
  platform: "node",
  // Until the sidecar exists, the rest must still build.
  external: existsSync("sidecar/sidecar.ts") ? /^[^./]/ : [/^[^./]/, /\/(sidecar\/sidecar|protocol\/task)\.js$/],
  output: { dir: "dist", chunkFileNames: "[name]-[hash].js" },
});
