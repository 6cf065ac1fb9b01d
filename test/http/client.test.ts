import { channel } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:http";
import fc from "fast-check";
import { Agent, Client } from "undici";
import { expect, test, vi } from "vitest";
import { fromHeaderValue, toHeaderValue } from "../../protocol/http-text.js";
import { HttpClient as SdkClient } from "../../sdk/attached/http-client.js";
import { HttpClient } from "../../sidecar/links/http-client.js";
import { cleanUp } from "../support/cleanup.js";

vi.mock("undici", { spy: true });

async function serve(handler) {
  const server = createServer((request, response) => request.resume().on("end", () => handler(request, response)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new HttpClient(`http://127.0.0.1:${server.address().port}`);
  cleanUp(() => Promise.all([client.close(), server.close()]));
  const post = () =>
    new Promise((resolve) => {
      const receiver = { head() {}, data() {}, end: () => resolve("answered"), fail: (_, sent) => resolve({ sent }) };
      client.send({ method: "POST", path: "/", headers: [], body: "{}" }, receiver);
    });
  return { server, post };
}

test("the client has no timeout of its own for a silent agent", async () => {
  const { post } = await serve((_, response) => response.end());
  await post();
  expect(vi.mocked(Client).mock.lastCall[1]).toMatchObject({ headersTimeout: 0, bodyTimeout: 0 });
});

test("nor has an attached SDK's client, for a silent sidecar", async () => {
  await new SdkClient(new URL("http://127.0.0.1"), "token").close();
  expect(vi.mocked(Agent).mock.lastCall[0]).toMatchObject({ headersTimeout: 0, bodyTimeout: 0 });
});

test("a request that is written just as the server closes the connection runs exactly once", async () => {
  let runs = 0;
  const { server, post } = await serve((_, response) => response.end(String(++runs)));
  await post();
  // This fires after the client's last look at the socket, and before its write.
  const beforeWrite = channel("undici:client:sendHeaders");
  const close = vi.fn().mockImplementationOnce(() => server.closeIdleConnections());
  beforeWrite.subscribe(close);
  cleanUp(() => beforeWrite.unsubscribe(close));
  expect([await post(), runs, close.mock.calls.length]).toEqual(["answered", 2, 2]);
});

test("a request that the server read before it closed is never sent again", async () => {
  let runs = 0;
  const { post } = await serve((request, response) => (++runs === 1 ? response.end() : request.socket.destroy()));
  await post();
  expect([await post(), runs]).toEqual([{ sent: true }, 2]);
});

test("any text survives a header", () => {
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom("%", "%41", " ", "\r\n", "订"), fc.string({ unit: "grapheme", maxLength: 1 })),
  });
  fc.assert(
    fc.property(text, (value) => {
      expect(toHeaderValue(value)).toMatch(/^(?! )[ -~]*(?<! )$/);
      expect(fromHeaderValue(toHeaderValue(value))).toBe(value);
    }),
    { seed: 7, examples: [["\uFFFD"]] },
  );
  expect(fromHeaderValue("100%ff")).not.toBe(fromHeaderValue("100%fe"));
});
