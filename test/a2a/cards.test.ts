import { expect, test } from "vitest";
import { clientCardOf, parseCard, skillsOf } from "../../sidecar/links/a2a-card.js";

const GIVEN = "http://weather.internal:8080";
const skills = [{ id: "forecast", name: "Forecast", description: "Tomorrow's weather", tags: ["weather"] }];
const about = { name: "Weather", version: "1", capabilities: { streaming: true }, defaultInputModes: ["text"], skills };
const interfaceOf = (card, endpoint?) => clientCardOf(parseCard(card, "here"), GIVEN, endpoint).supportedInterfaces[0];

test.each([
  ["0.2, with no version", { ...about, url: "http://localhost:9000/" }, "/", "JSONRPC", "0.3"],
  ["0.3", { ...about, protocolVersion: "0.3.0", url: "http://0.0.0.0:9000/rpc" }, "/rpc", "JSONRPC", "0.3"],
  [
    "0.3 without tags or modes",
    { name: "W", url: "/a2a", skills: [{ id: "forecast", description: null }] },
    "/a2a",
    "JSONRPC",
    "0.3",
  ],
  [
    "0.3 that prefers gRPC",
    {
      ...about,
      url: "localhost:50051",
      preferredTransport: "GRPC",
      additionalInterfaces: [{ url: `${GIVEN}/v1`, transport: "HTTP+JSON" }],
    },
    "/v1",
    "HTTP+JSON",
    "0.3",
  ],
  [
    "1.0 with several interfaces and security",
    {
      ...about,
      securitySchemes: { sso: { openIdConnectSecurityScheme: { openIdConnectUrl: "https://sso.invalid/" } } },
      supportedInterfaces: [
        { url: `${GIVEN}/grpc`, protocolBinding: "GRPC", protocolVersion: "1.0" },
        { url: `${GIVEN}/old`, protocolBinding: "JSONRPC", protocolVersion: "0.3" },
        { url: `${GIVEN}/new`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
      ],
    },
    "/new",
    "JSONRPC",
    "1.0",
  ],
])("a card of %s yields its skill and an interface", (_, card, path, protocolBinding, protocolVersion) => {
  expect(skillsOf(parseCard(card, "here"))).toMatchObject([{ name: "forecast", textOnly: true }]);
  expect(interfaceOf(card)).toMatchObject({ url: GIVEN + path, protocolBinding, protocolVersion });
});

test("a card cannot send the sidecar to a host that no one named", () => {
  const card = { ...about, url: "https://elsewhere.invalid/rpc" };
  expect(() => interfaceOf(card)).toThrow('write "endpoint: https://elsewhere.invalid/rpc"');
  expect(interfaceOf(card, "https://elsewhere.invalid/rpc").url).toBe("https://elsewhere.invalid/rpc");
});

test("an agent with no skills is offered under its name, and a faulty card is explained", () => {
  expect(skillsOf(parseCard({ ...about, skills: [] }, "here"))).toMatchObject([{ name: "Weather" }]);
  expect(() => parseCard({ ...about, skills: [{ name: "x" }] }, "here")).toThrow("skills[0].id");
  expect(() => interfaceOf({ ...about, url: GIVEN, preferredTransport: "GRPC" })).toThrow("speaks only GRPC");
});
