import { Argument, type Command } from "commander";
import { JSON_FLAG } from "../work/flags.js";

const load = () => import("../mesh/creds.js");

export function register(program: Command): void {
  const creds = program.command("creds").description("issue, list and revoke NATS credentials");
  creds
    .command("issue")
    .description("write a credentials file")
    .addArgument(new Argument("<role>").choices(["agent", "client", "operator", "gateway", "registry", "peer"]))
    .argument("[name]", "an agent's id (type:domain covers every instance), or a client's or an operator's name")
    .option("--out <file>", "where to write it (creds/ in the mesh folder)")
    .option("--expires <duration>", "how long it works (for ever)")
    .option(...JSON_FLAG)
    .action(async (role, name, flags) => (await load()).issueCreds(role, name, flags));
  creds
    .command("list")
    .description("list the credentials that were issued")
    .option(...JSON_FLAG)
    .action(async (flags) => (await load()).listCreds(flags));
  creds
    .command("revoke")
    .description("close their connections and refuse new ones")
    .argument("<holder>", "an id, a name or a key, as `creds list` shows them")
    .action(async (holder) => (await load()).revokeCreds(holder));
  creds
    .command("push")
    .description("send the accounts, grants and revocations to the running broker")
    .action(async () => (await load()).pushCreds());
}
