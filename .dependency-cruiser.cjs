/** Each folder imports only from the rows above its own. */
const ROWS = [["protocol"], ["broker"], ["registry", "sidecar"], ["sdk"], ["cli", "console"]];

const order = ROWS.flatMap((row, at) =>
  row.map((folder) => {
    const others = ROWS.slice(at)
      .flat()
      .filter((other) => other !== folder);
    return {
      name: `${folder}-imports-only-upwards`,
      severity: "error",
      from: { path: `^${folder}/` },
      to: { path: `^(${[...others, "test", "examples"].join("|")})/` },
    };
  }),
);

module.exports = {
  forbidden: [
    ...order,
    {
      name: "protocol-does-no-io",
      severity: "error",
      from: { path: "^protocol/" },
      to: {
        path: "^(node:)?(fs|net|tls|https?|dns|os|child_process|worker_threads|timers)(/|$)|@nats-io|/(undici|fastify|pino)/",
      },
    },
    {
      name: "console-uses-only-the-http-api",
      severity: "error",
      from: { path: "^console/" },
      to: { path: "^(broker|registry|sidecar|sdk)/", dependencyTypesNot: ["type-only"] },
    },
    {
      name: "no-import-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only", "dynamic-import"] } },
    },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    exclude: { path: "^dist/" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
