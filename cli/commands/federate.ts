import type { Command } from "commander";
import { parseList } from "../mesh/flags.js";
import { stopOnSignal } from "../signals.js";
import { JSON_FLAG } from "../work/flags.js";

const load = () => import("../mesh/federate.js");
const PEER = "this mesh's name for the other one";
const EXPORT = "capabilities that the peer may use, such as translate,report.* (none)";

export function register(program: Command): void {
  const federate = program.command("federate").description("share chosen capabilities with another mesh");
  federate
    .command("invite")
    .description("listen for a peer, and print the invitation that it accepts")
    .argument("<peer>", PEER)
    .option("--export <list>", EXPORT, parseList)
    .option("--listen <address>", "host, host:port or port; port 0 finds one (127.0.0.1:7422, or the next free port)")
    .option("--advertise <address>", "the host or host:port that the peer dials (the same)")
    .option("--tls", "encrypt on loopback too")
    .option("--no-tls", "do not encrypt, for a network that does so itself")
    .action(async (name, flags) => (await load()).invitePeer(name, flags));
  federate
    .command("accept")
    .description("join the mesh that made an invitation")
    .argument("<peer>", PEER)
    .argument("[file]", "the file that holds the invitation (standard input)")
    .option("--export <list>", EXPORT, parseList)
    .action(async (name, file, flags) => (await load()).acceptPeer(name, file, flags));
  federate
    .command("export")
    .description("replace the list of what a peer may use")
    .argument("<peer>", PEER)
    .argument("[capabilities...]", "tags, or patterns such as 'report.*'", parseList)
    .option("--none", "export nothing")
    .action(async (name, list, flags) => (await load()).changeExports(name, list, flags));
  federate
    .command("list")
    .description("show each peer, its link, and what goes each way")
    .option(...JSON_FLAG)
    .action(async (flags) => (await load()).listPeers(flags));
  federate
    .command("remove")
    .description("end the link to a peer for good")
    .argument("<peer>", PEER)
    .action(async (name) => (await load()).removePeer(name));
  federate
    .command("serve")
    .description("run the bridges to all peers; `up` does this itself")
    .action(async () => {
      const { Federation } = await import("../../sidecar/federation/federation.js");
      const federation = await Federation.start();
      stopOnSignal(() => federation.close());
      console.log("The bridges are running.");
      process.send?.({ ready: true });
    });
}
