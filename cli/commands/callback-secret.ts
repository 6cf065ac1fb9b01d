import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("callback-secret")
    .description("print the secret that verifies this mesh's callbacks")
    .action(async () => {
      const { withSidecar } = await import("../with-sidecar.js");
      const { callbackSecret } = await import("../../broker/callback-secret.js");
      await withSidecar(async (sidecar) => console.log(await callbackSecret(sidecar.context.blobs)));
    });
}
