// The tools that the MCP conformance suite calls by name. They reach it through a sidecar, the mesh and a gateway.
import { setTimeout as sleep } from "node:timers/promises";
import { fromJsonSchema, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: btoa("a picture") };
const resource = { type: "resource", resource: { uri: "test://note", mimeType: "text/plain", text: "A note" } };
const string = { type: "string" };
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

const CONTENT = {
  test_simple_text: [text("Plain words")],
  test_image_content: [image],
  test_audio_content: [{ type: "audio", mimeType: "audio/wav", data: btoa("a sound") }],
  test_embedded_resource: [resource],
  test_multiple_content_types: [text("Three kinds"), image, resource],
};

/** For each tool, the forms that it asks for in turn, by key. */
const FORMS = {
  test_elicitation: { user: { username: string, email: string } },
  test_elicitation_sep1034_defaults: {
    user: {
      name: { ...string, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    },
  },
  test_elicitation_sep1330_enums: {
    choices: {
      untitledSingle: { ...string, enum: ["option1", "option2", "option3"] },
      titledSingle: { ...string, oneOf: titled("value1", "value2", "value3") },
      legacyEnum: { ...string, enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { ...string, enum: ["option1", "option2", "option3"] } },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2", "value3") } },
    },
  },
  test_input_required_result_elicitation: { user_name: { name: string } },
  test_input_required_result_request_state: { confirm: { ok: { type: "boolean" } } },
  test_input_required_result_tampered_state: { confirm: { ok: { type: "boolean" } } },
  test_input_required_result_multi_round: { step1: { name: string }, step2: { color: string } },
};

const CONTACT = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { $anchor: "addressDef", type: "object", properties: { street: string, city: string } } },
  properties: { address: { $ref: "#/$defs/address" }, contactMethod: string, phone: string, email: string },
  allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
  if: { properties: { contactMethod: { const: "phone" } }, required: ["contactMethod"] },
  // biome-ignore lint/suspicious/noThenProperty: a JSON Schema keyword
  then: { required: ["phone"] },
  else: { required: ["email"] },
  additionalProperties: false,
};

function askInTurn(forms, { inputResponses, requestState }) {
  const answers = { ...JSON.parse(requestState() ?? "{}"), ...inputResponses };
  const [key, properties] = Object.entries(forms).find(([name]) => !answers[name]) ?? [];
  if (!key) return { content: [text(`state-ok: ${JSON.stringify(answers)}`)] };
  const request = inputRequired.elicit({ message: `Fill in ${key}`, requestedSchema: { type: "object", properties } });
  return inputRequired({ inputRequests: { [key]: request }, requestState: JSON.stringify(answers) });
}

serveStdio(() => {
  const server = new McpServer({ name: "fixture", version: "1.0.0" });
  const tool = (name, handler, schema = { type: "object" }) =>
    server.registerTool(name, { description: name, inputSchema: fromJsonSchema(schema) }, (_, { mcpReq }) =>
      handler(mcpReq),
    );
  for (const [name, content] of Object.entries(CONTENT)) tool(name, () => ({ content }));
  for (const [name, forms] of Object.entries(FORMS)) tool(name, (request) => askInTurn(forms, request));
  tool("json_schema_2020_12_tool", () => ({ content: [] }), CONTACT);
  tool("test_error_handling", () => ({ isError: true, content: [text("It failed, as it should")] }));
  tool("test_tool_with_progress", async ({ _meta, notify }) => {
    for (const progress of [0, 50, 100]) {
      await notify({
        method: "notifications/progress",
        params: { progressToken: _meta.progressToken, progress, total: 100 },
      });
      await sleep(200);
    }
    return { content: [text("Done")] };
  });
  return server;
});
