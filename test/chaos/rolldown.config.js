// The harness uses the broker's own modules, which the package does not export.
export default {
  input: "./test/chaos/main.ts",
  platform: "node",
  external: /^[^./]/,
  output: { dir: "test/chaos/dist" },
};
