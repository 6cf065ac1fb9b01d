import { checkConstraint } from "../protocol/constraint.js";
import type { Path, Problem } from "../protocol/document.js";
import { messageOf } from "../protocol/errors.js";
import { validatorFor } from "../protocol/json-schema.js";
import { type Manifest, manifestSchema, offersOf } from "../protocol/manifest.js";
import { readDocument } from "./read-document.js";

const VARIABLE = /\$\$|\$\{(\w+)\}|\$([A-Z_][A-Z0-9_]*)/g;

/** Reads and checks a manifest, and fills in the environment variables that its `headers` and `env` name. */
export async function readManifest(file: string): Promise<Manifest> {
  const { value: manifest, refuse } = await readDocument(manifestSchema, file);
  const problems: Problem[] = [];
  const check = (path: Path, attempt: () => unknown) => {
    try {
      attempt();
    } catch (error) {
      problems.push({ path, message: messageOf(error) });
    }
  };

  const offers = offersOf(manifest);
  const hasEndpoints = offers.some(({ offer }) => offer.endpoint);
  for (const { offer, path } of offers) {
    for (const [at, text] of offer.constraints.entries())
      check([...path, "constraints", at], () => checkConstraint(text));
    for (const key of ["input_schema", "output_schema"] as const) {
      check([...path, key], () => offer[key] && validatorFor(offer[key], "The schema"));
    }
    if (hasEndpoints && !offer.endpoint && !manifest.endpoint) {
      problems.push({ path, message: `"${offer.name}" has no endpoint. Give it one, or set one for the whole agent` });
    }
  }

  const filled = (field: "headers" | "env") => {
    const entries = Object.entries(manifest[field] ?? {}).map(([name, template]) => {
      const complain = (message: string) => problems.push({ path: [field, name], message });
      const value = template.replace(VARIABLE, (whole, braced?: string, bare?: string) => {
        if (whole === "$$") return "$";
        const variable = braced ?? bare ?? "";
        const text = process.env[variable]?.trim();
        if (!text) complain(`the environment variable ${variable} is not set. Set it, or write $$ for a dollar sign`);
        else if (field === "headers" && /[^\t -~]/.test(text)) {
          complain(`the environment variable ${variable} must be ASCII text on one line`);
        }
        return text ?? "";
      });
      return [name, value];
    });
    return Object.fromEntries(entries);
  };
  const complete = { ...manifest, headers: filled("headers"), ...(manifest.env && { env: filled("env") }) };
  if (problems.length > 0) throw refuse(problems);
  return complete;
}
