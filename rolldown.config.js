import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "rolldown";

/** Loaded only by the features that need them, so bundling would gain nothing. */
const LEFT_OUT = /^(#|@a2a-js\/|@modelcontextprotocol\/|@opentelemetry\/(?!api$)|@peculiar\/|reflect-metadata|openai)/;

/** Fastify loads these only for `inject` and for routes with JSON schemas, and our servers use neither. */
const UNUSED = /^(@fastify\/(ajv|fast-json-stringify)-compiler|light-my-request)$/;

/** Takes only what is used from Node and from two large libraries. Each line of loaded code stays in memory. */
const lean = {
  name: "lean",
  resolveId(id, importer, { kind }) {
    // Importing a built-in module reads all its lazy exports, which for node:http alone loads a whole fetch.
    if (id === "node:http" && kind === "import-statement") return `\0require:${id}`;
    if (id === "undici" && /links[\\/]http-client\.ts$/.test(importer)) return "\0undici-client";
  },
  load(id) {
    if (id.startsWith("\0require:")) return `module.exports = require("${id.slice("\0require:".length)}");`;
    if (id !== "\0undici-client") return;
    return `export { default as Client } from "undici/lib/dispatcher/client.js";
      export { default as buildConnector } from "undici/lib/core/connect.js";`;
  },
  transform: {
    // The export `z` is an object that holds all of zod, with every language's messages.
    filter: { id: /\.ts$/ },
    handler: (code) => code.replace('import { z } from "zod"', 'import * as z from "zod"'),
  },
};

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
    external: [LEFT_OUT, UNUSED],
    plugins: [lean, licences],
    output: {
      dir: "dist",
      chunkFileNames: "bin-[name]-[hash].js",
      // One character outside Latin-1 would make V8 keep a whole file at two bytes a character.
      minify: { mangle: { keepNames: true }, compress: true, codegen: { asciiOnly: true } },
      comments: false,
    },
  },
]);
