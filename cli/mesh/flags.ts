import { type Command, InvalidArgumentError, Option } from "commander";
import type { SettingsText } from "../../protocol/settings.js";

const SETTINGS = {
  heartbeat: ["duration", "how often members report in (5s)"],
  unhealthy_after: ["duration", "how long a member may be silent (30s)"],
  lease: ["duration", "how soon a dead sidecar's task is taken over (10s)"],
  retention: ["duration", "how long finished tasks and traces are kept (7d)"],
  timeout: ["duration", "how long an attempt may run if nothing else says (5m)"],
  max_depth: ["count", "how deep delegation may go (16)"],
  max_descendants: ["count", "how much work one request may cause (10000)"],
  callback_hosts: ["list", "the hosts that webhooks may go to (none)"],
  replicas: ["count", "copies of the stored data (3 in a cluster, else 1)"],
} satisfies Record<keyof SettingsText, [string, string]>;

const flagOf = (setting: string): string => `--${setting.replaceAll("_", "-")}`;

/** Adds a flag and a REACH_* variable for each setting. The result reads the ones that were given. */
export function addSettingFlags(command: Command): () => SettingsText {
  const options = Object.entries(SETTINGS).map(([name, [form, help]]) => {
    const option = new Option(`${flagOf(name)} <${form}>`, help).env(`REACH_${name.toUpperCase()}`);
    command.addOption(option.helpGroup("Mesh settings, which keep their last value when left out:"));
    return [name, option.attributeName()] as const;
  });
  return () => {
    const given = options.map(([name, attribute]) => [name, command.getOptionValue(attribute)] as const);
    // An empty variable is one that is not set, but an empty list is a value.
    return Object.fromEntries(given.filter(([name, value]) => value || (value === "" && name === "callback_hosts")));
  };
}

export const toSettingFlags = (settings: SettingsText): string[] =>
  Object.entries(settings).map(([name, value]) => `${flagOf(name)}=${value}`);

export function parsePort(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("A port is a whole number up to 65535; 0 finds a free one.");
}

/** Units are powers of 1024, as in NATS's own config. */
export function parseStorage(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([mgt])i?b?$/.exec(text.trim().toLowerCase()) ?? [];
  const bytes = Math.floor(Number(amount) * 1024 ** (2 + "mgt".indexOf(unit)));
  if (bytes >= 1024 ** 3) return bytes;
  throw new InvalidArgumentError("Write a size of at least 1GB, such as 50GB.");
}

export const parseList = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(/[\s,，]+/).filter(Boolean),
];
