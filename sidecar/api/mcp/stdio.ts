import { once } from "node:events";
import { createInterface } from "node:readline";
import { PassThrough, Writable } from "node:stream";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { ReachError } from "../../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES } from "../../../protocol/payload.js";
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
  const lines = createInterface({ input: process.stdin }).on("line", (line) => input.write(`${maskMessage(line)}\n`));
  const output = new Writable({
    decodeStrings: false,
    write: (message, _, done) => void process.stdout.write(unmaskMessage(String(message)), done),
  });
  const tools = new MeshTools(sidecar, scope);
  const serving = serveStdio(() => tools.server(true), {
    transport: new StdioServerTransport(input, output, { maxBufferSize: 2 * MAX_PAYLOAD_BYTES }),
    onerror: (error) => sidecar.log.warn({ err: error }, "Trouble with the MCP client"),
  });
  await once(lines, "close");
  await serving.close();
  await tools.close();
}
