import { createRequire } from "node:module";
import type { Ajv, ErrorObject, ValidateFunction } from "ajv";
import { messageOf, ReachError } from "./errors.js";
import type { Payload } from "./payload.js";

export type JsonSchema = Record<string, unknown>;

// Loaded on first use: most sidecars never meet a schema.
const load = createRequire(import.meta.url);
const validators = new WeakMap<JsonSchema, ValidateFunction>();
/** One for each dialect: compiling the schema of schemas costs ten times as much as a usual schema does. */
const checkers = new Map<string, Ajv>();

function compile({ $schema, $async: _, ...schema }: JsonSchema): ValidateFunction {
  const dialect = String($schema);
  let entry = "ajv/dist/2020.js";
  if (/draft-0[467]/.test(dialect)) entry = "ajv";
  else if (dialect.includes("2019-09")) entry = "ajv/dist/2019.js";
  const { default: Dialect }: { default: typeof Ajv } = load(entry);
  const options = { strict: false, logger: false } as const;
  const checker = checkers.get(entry) ?? new Dialect(options);
  checkers.set(entry, checker);
  checker.validateSchema(schema, true);
  // An instance for each schema, so that two agents may use the same $id.
  const ajv = new Dialect({ ...options, validateSchema: false });
  load("ajv-formats")(ajv);
  return ajv.compile(schema);
}

/** Throws INVALID_INPUT if `schema` is not a JSON Schema. `what` names it in the error. */
export function validatorFor(schema: JsonSchema, what: string): ValidateFunction {
  let validate = validators.get(schema);
  if (!validate) {
    try {
      validate = compile(schema);
    } catch (error) {
      throw new ReachError("INVALID_INPUT", `${what} is not a valid JSON Schema: ${messageOf(error)}. Correct it.`);
    }
    validators.set(schema, validate);
  }
  return validate;
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const detail = params.additionalProperty ?? params.allowedValues;
  return `${instancePath.slice(1).replaceAll("/", ".") || "it"} ${message}${detail ? ` (${JSON.stringify(detail)})` : ""}`;
}

/** What is wrong with `payload`, if anything. */
export function violationOf(schema: JsonSchema, payload: Payload): string | undefined {
  const validate = validatorFor(schema, "The schema");
  // Ajv does not take a BigInt for an integer, so a payload that may hold one is judged as plain JSON.
  if (validate(/\d{16}/.test(payload.line) ? JSON.parse(payload.json) : payload.value)) return undefined;
  return validate.errors?.slice(0, 5).map(describe).join("; ");
}
