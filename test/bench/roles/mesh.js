import { rmSync } from "node:fs";
import { startTestMesh } from "../../../dist/testing.js";

/** The registry in a process of its own, and the broker beside it. */
export default async function ({ settings }) {
  const mesh = await startTestMesh({ settings });
  process.on("exit", () => rmSync(mesh.dir, { recursive: true, force: true, maxRetries: 5 }));
  return { env: () => mesh.env };
}
