import { once } from "node:events";
import { PassThrough, Writable } from "node:stream";
import { INVALID_REQUEST } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { ReachError } from "../../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES, payloadTooLarge } from "../../../protocol/payload.js";
import { readLines } from "../../interop/lines.js";
import { maskMessage, unmaskMessage } from "../../interop/masked-integers.js";
import type { Sidecar } from "../../sidecar.js";
import { MeshTools } from "./server.js";
import type { Scope } from "./tools.js";

/** Serves the mesh's tools on this process's input and output, until the input ends. Running calls are then cancelled. */
export async function serveOnStdio(sidecar: Sidecar, scope: Scope): Promise<void> {
  if (scope.caller && !sidecar.directory.isOperator(sidecar.id)) {
    throw new ReachError(
      "FORBIDDEN",
      `Only an operator may act as another, and this is ${sidecar.id}. Leave out --as.`,
    );
  }
  const input = new PassThrough();
  const refuse = () => {
    const error = { code: INVALID_REQUEST, message: payloadTooLarge().message };
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id: null, error })}\n`);
  };
  readLines(process.stdin, 2 * MAX_PAYLOAD_BYTES, (line) => input.write(`${maskMessage(line)}\n`), refuse);
  const output = new Writable({
    decodeStrings: false,
    write: (message, _, done) => void process.stdout.write(unmaskMessage(String(message)), done),
  });
  const tools = new MeshTools(sidecar, scope);
  const serving = serveStdio(() => tools.server(true), {
    transport: new StdioServerTransport(input, output, { maxBufferSize: Infinity }),
    onerror: (error) => sidecar.log.warn({ err: error }, "Trouble with the MCP client"),
  });
  await once(process.stdin, "end");
  await serving.close();
  await tools.close();
}
