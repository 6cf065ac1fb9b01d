import { Document, Scalar, visit } from "yaml";
import { escapeControls, plain } from "../output.js";

/** YAML that reads back as the same value, and holds nothing that would steer a terminal. */
export function formatYaml(value: unknown): string {
  const document = new Document(value);
  visit(document, {
    Scalar(_key, node) {
      const lines = typeof node.value === "string" ? node.value.split("\n") : [];
      // Only double quotes can hold an escape.
      if (lines.some((line) => plain(line) !== line)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return escapeControls(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}
