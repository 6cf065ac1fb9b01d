import type { Command } from "commander";
import type { DeploymentOptions } from "../../broker/deployment.js";
import { parseList, parseStorage } from "../mesh/flags.js";
import { plain } from "../output.js";

export function register(program: Command): void {
  program
    .command("init")
    .description("write the keys, NATS configs and credentials of a mesh whose parts you run yourself")
    .option("--nodes <list>", "each NATS node as host or host:port; one, or three or more (127.0.0.1:4222)", parseList)
    .option("--names <list>", "more host names for the certificate, such as a load balancer's", parseList)
    .option("--store <folder>", "where the nodes keep their data, as they see it (store/ in the mesh folder)")
    .option("--storage <size>", "what each node may store (10GB)", parseStorage)
    .option("--tls", "encrypt on loopback too")
    .option("--no-tls", "do not encrypt, for a network that does so itself")
    .option("--agents <list>", "ids to issue credentials for, such as writer:content:*", parseList)
    .addHelpText("after", "\nRunning it again keeps the keys, and the options that are left out.")
    .action(async (flags: DeploymentOptions) => {
      const { writeDeployment } = await import("../../broker/deployment.js");
      const { MeshFolder } = await import("../../broker/mesh-folder.js");
      const { commandFor, natsContext, shellWord } = await import("../mesh/hints.js");
      const folder = new MeshFolder();
      const { configs, operatorCreds } = await writeDeployment(folder, flags);
      const lines = [
        `The mesh folder is ${folder.dir}. Keep root.key secret: whoever has it owns the mesh.`,
        "Start each node, with the nats/ folder at this same path:",
        ...configs.map((config) => `  nats-server --config ${shellWord(config)}`),
        "Then the registry and a gateway. On another machine, each needs only its folder under creds/:",
        `  ${commandFor(folder.dir)} registry`,
        `  ${commandFor(folder.dir)} sidecar --port 7700`,
        "For the nats CLI:",
        `  ${natsContext("agent-reach", folder, operatorCreds)}`,
      ];
      console.log(lines.map(plain).join("\n"));
    });
}
