import { common } from "../../vitest.config.js";

// Apart from `npm test`, because it needs Prometheus. `.ci/check-monitoring` installs that and runs this.
export default { test: { ...common, include: ["test/monitoring/*.check.ts"], testTimeout: 240_000 } };
