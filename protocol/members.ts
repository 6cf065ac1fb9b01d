import { endOfString } from "./json-text.js";
import { Payload } from "./payload.js";

type Members = Payload[] | Map<string, Payload>;

const known = new WeakMap<Payload, Members>();

/** A list's items or an object's fields, each as the text that it arrived in, so that no number is respelled. */
export function membersOf(payload: Payload): Members | undefined {
  let members = known.get(payload);
  if (members) return members;
  const { json } = payload;
  if (json[0] !== "[" && json[0] !== "{") return undefined;
  const parts = split(json);
  if (json[0] === "[") members = parts.map(Payload.fromLine);
  else {
    members = new Map();
    for (let at = 0; at < parts.length; at += 2) {
      members.set(JSON.parse(parts[at] ?? ""), Payload.fromLine(parts[at + 1] ?? ""));
    }
  }
  known.set(payload, members);
  return members;
}

/** One member of a JSON object, with its numbers spelled as they arrived. A missing one is null. */
export function memberOf(object: Payload, key: string): Payload {
  const members = membersOf(object);
  return (members instanceof Map && members.get(key)) || Payload.NULL;
}

/** The pieces between the outermost commas and colons of valid JSON. */
function split(json: string): string[] {
  const parts: string[] = [];
  let depth = 0;
  let start = 1;
  for (let at = 1; at < json.length; at++) {
    const character = json[at];
    if (character === '"') at = endOfString(json, at);
    else if (character === "[" || character === "{") depth++;
    else if (
      character === "]" || character === "}" ? depth-- === 0 : depth === 0 && (character === "," || character === ":")
    ) {
      const part = json.slice(start, at).trim();
      if (part !== "") parts.push(part);
      start = at + 1;
    }
  }
  return parts;
}
