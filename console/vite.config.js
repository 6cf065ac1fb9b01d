import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses keep working behind a proxy that adds a path.
  base: "./",
  plugins: [react()],
  logLevel: "warn",
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    // Libraries carry directives such as "use client", which mean nothing in a browser bundle.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    chunkSizeWarningLimit: 1000,
    license: { fileName: "licenses.md" },
  },
});
