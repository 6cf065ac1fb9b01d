import { ReachError } from "../../protocol/errors.js";

/** The power to which each factor is raised. With all at 1, a score is the inverse of the expected finish time. */
export interface Profile {
  name: string;
  match: number;
  load: number;
  success: number;
  latency: number;
}

const BALANCED: Profile = { name: "balanced", match: 1, load: 1, success: 1, latency: 1 };

const NAMED: Profile[] = [
  BALANCED,
  { name: "batch", match: 1, load: 3, success: 1, latency: 0.25 },
  { name: "interactive", match: 1, load: 1, success: 1, latency: 3 },
  { name: "critical", match: 1, load: 0.5, success: 12, latency: 0.25 },
];

const WEIGHT = /^\s*(match|load|success|latency)\s*[=:]\s*(\d{1,3}(?:\.\d+)?)\s*$/;

/** A profile's name, or weights such as `load=3,latency=0.5`. A factor that is left out has the weight 1. */
export function profileOf(text: string | undefined): Profile {
  if (text === undefined) return BALANCED;
  const name = text.trim().toLowerCase();
  const named = NAMED.find((profile) => profile.name === name);
  if (named) return named;
  const custom = { ...BALANCED, name };
  for (const part of name.split(/[,，]/)) {
    const [, factor, weight] = WEIGHT.exec(part) ?? [];
    if (!factor) {
      throw new ReachError(
        "INVALID_INPUT",
        `profile: "${text}" is not a profile. Use balanced, batch, interactive or critical, or weights from 0 to 999 such as match=1,load=3,success=1,latency=0.5.`,
      );
    }
    custom[factor as Exclude<keyof Profile, "name">] = Number(weight);
  }
  return custom;
}
