import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "rolldown";

/** Loaded only by the features that need them, so bundling would gain nothing. */
const LEFT_OUT = /^(#|@a2a-js\/|@modelcontextprotocol\/|@opentelemetry\/|@peculiar\/|reflect-metadata|openai)/;

/** Ships the licence of each package that is bundled. */
const licences = {
  name: "licences",
  generateBundle() {
    const folders = new Set(
      [...this.getModuleIds()].flatMap(
        (id) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(id.replaceAll("\\", "/"))?.[0] ?? [],
      ),
    );
    const notices = [...folders].sort().map((folder) => {
      const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
      const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
      return [
        `${name} ${version} (${license})`,
        ...files.map((file) => readFileSync(`${folder}/${file}`, "utf8")),
      ].join("\n\n");
    });
    this.emitFile({ type: "asset", fileName: "THIRD_PARTY_LICENSES.txt", source: notices.join("\n\n----\n\n") });
  },
};

export default defineConfig([
  {
    // The library leaves its dependencies to the program that installs it.
    input: { index: "sdk/index.ts", testing: "sdk/testing.ts" },
    platform: "node",
    external: /^[^./]/,
    output: { dir: "dist", chunkFileNames: "lib-[name]-[hash].js" },
  },
  {
    // One sidecar runs beside every agent, and loading 700 files costs it time and memory.
    input: { cli: "cli/main.ts", keeper: "sidecar/keeper/thread.ts" },
    platform: "node",
    external: LEFT_OUT,
    plugins: [licences],
    output: {
      dir: "dist",
      chunkFileNames: "bin-[name]-[hash].js",
      minify: { mangle: { keepNames: true }, compress: true },
    },
  },
]);
