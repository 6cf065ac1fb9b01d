import type { Command } from "commander";
import { addSettingFlags } from "../mesh/flags.js";
import { stopOnSignal } from "../signals.js";

export function register(program: Command): void {
  const command = program
    .command("registry")
    .description("run the registry, which creates the streams and keeps the index")
    .option("--backup-dir <folder>", "where daily backups go (REACH_BACKUP_DIR, else the broker's object store)");
  const settings = addSettingFlags(command);
  command.action(async ({ backupDir }: { backupDir?: string }) => {
    const { Registry } = await import("../../registry/registry.js");
    const registry = await Registry.start({ settings: settings(), backupDir });
    stopOnSignal(() => registry.close());
    console.log("The registry is ready.");
    process.send?.({ ready: true });
  });
}
