import type { Hop, Journey } from "../../protocol/reports.js";
import { isFinished } from "../../protocol/task.js";
import { stepFailed } from "../../protocol/workflow/log.js";

const hasFailed = ({ state }: Hop): boolean => state === "failed" || state === "expired";
const isOpen = ({ state }: Hop): boolean => !isFinished(state);

/** A run outlives the failures that a fallback or a retry made good, so only the one that its error quotes is a cause. */
function suspectsIn({ children, error }: Hop): Hop[] {
  const isQuoted = ({ step = "", error: own }: Hop) =>
    own && error?.detail.startsWith(stepFailed(step)) && error.detail.includes(own.detail.slice(0, 100));
  const quoted = children.filter((child) => hasFailed(child) && isQuoted(child)).sort((a, b) => b.end_ms - a.end_ms);
  return quoted.length > 0 ? quoted.slice(0, 1) : children.filter((child) => !hasFailed(child));
}

/** Follows trouble down to where it began. Of siblings in trouble, the first to end brought down the others. */
function origin(hops: Hop[], troubled: (hop: Hop) => boolean, above: Hop[] = []): Hop[] {
  const [hop] = hops.filter(troubled).sort((a, b) => a.end_ms - b.end_ms);
  if (!hop) return above;
  // What an earlier attempt sent is not why the last one ended as it did.
  const last = hop.attempts.at(-1);
  const children =
    hop.kind === "run" ? suspectsIn(hop) : hop.children.filter((child) => !last || child.end_ms >= last.start_ms);
  // A parent that times out takes down the child that it was waiting for, and that child is the cause.
  const outlasted = (child: Hop) =>
    hasFailed(child) || (child.state !== "completed" && child.end_ms >= hop.end_ms - 100);
  return origin(children, hop.error?.code === "TIMEOUT" ? outlasted : troubled, [...above, hop]);
}

function describe({ state, agent, reached, error, attempts, kind, reason }: Hop): string {
  const why = error ? ` ${error.code}: ${error.detail}` : "";
  if (state === "input_required") return "waits for a person's answer.";
  if (state === "pending") return error ? `waits to be tried again after${why}` : "waits for its time to come.";
  if (state === "routing") return `waits in a queue, and no agent has taken it (${reason ?? "not yet routed"}).`;
  if (!isFinished(state)) return agent ? `is with ${agent}, which has not finished.` : "is still running.";
  if (kind === "run" || state === "cancelled") return `${state === "cancelled" ? "was cancelled" : state}.${why}`;
  const tries = attempts.length > 1 ? `, after ${attempts.length} tries` : "";
  if (attempts.at(-1)?.reached) return `reached ${agent} and failed there${tries}.${why}`;
  if (attempts.at(-1)?.outcome === "unknown") return `was sent to ${agent}, which never answered${tries}.${why}`;
  return `${reached ? "found no agent for its retry" : "never reached an agent"}${tries}.${why}`;
}

/** Names the hop at which a trace broke or is held up. Undefined if all went well. */
export function diagnose(roots: Hop[]): Journey["diagnosis"] {
  const tests = [hasFailed, isOpen, ({ state }: Hop) => state === "cancelled"];
  for (const troubled of tests) {
    const path = origin(roots, troubled);
    const hop = path.at(-1);
    if (hop)
      return { hop: hop.id, text: `${path.map((one) => one.step ?? one.capability).join(" → ")} ${describe(hop)}` };
  }
  // Work that completed can have left trouble below it: a failure that it handled, or a task that it did not wait for.
  const below = roots.flatMap((hop) => hop.children);
  const found = below.length > 0 ? diagnose(below) : undefined;
  return (
    found && { ...found, text: found.text.replace(/^(Below work that completed, )?/, "Below work that completed, ") }
  );
}
