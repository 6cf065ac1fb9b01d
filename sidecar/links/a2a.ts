import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import type { Logger } from "../../broker/log.js";
import { ReachError } from "../../protocol/errors.js";
import { offersOf } from "../../protocol/manifest.js";
import { clientCardOf, fetchCard, skillsOf } from "./a2a-card.js";
import { RemoteTask } from "./a2a-task.js";
import { type Adapted, type AdaptedManifest, chooseOffers } from "./adapted.js";
import { statusError } from "./http-answers.js";
import type { Link } from "./link.js";
import { accepts, SdkFetch } from "./sdk-fetch.js";

/** Reads an A2A agent's card, and links to it. */
export async function openA2a(declared: AdaptedManifest, log: Logger): Promise<Adapted> {
  const http = new SdkFetch(declared.headers);
  const address = declared.a2a ?? "";
  const card = await fetchCard(address, http.fetch);
  const { name, description } = card;
  const { manifest, byTag } = chooseOffers(declared, { name, description, noun: "skill", items: skillsOf(card) }, log);
  const clientCard = clientCardOf(card, address, declared.endpoint);
  const url = clientCard.supportedInterfaces[0]?.url ?? address;

  const options = { fetchImpl: withStatusErrors(http.fetch), legacyCompat: { enabled: true } };
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  const client = await new ClientFactory({ transports }).createFromAgentCard(clientCard);
  const streams = clientCard.capabilities?.streaming === true;
  const preemptible = new Set(offersOf(manifest).flatMap(({ offer }) => (offer.preemptible ? [offer.name] : [])));
  const running = new Set<Promise<unknown>>();

  const link: Link = {
    resumes: true,
    run(attempt) {
      const skill = byTag.get(attempt.capability);
      if (!skill) throw new ReachError("INTERNAL", `The agent has no skill "${attempt.capability}".`);
      const remote = { client, url, streams, skill, preemptible: preemptible.has(attempt.capability) };
      const outcome = new RemoteTask(remote, attempt).run();
      const ended: Promise<unknown> = outcome.catch(() => undefined).then(() => running.delete(ended));
      running.add(ended);
      return outcome;
    },
    probe: () => accepts(url),
    async close() {
      // Aborted attempts may still be cancelling their remote tasks.
      await Promise.all(running);
      await http.close();
    },
  };
  return { manifest, link };
}

/** The SDK keeps an HTTP status only in an error's text. One that is no A2A error means what it does for any agent. */
const withStatusErrors =
  (fetcher: typeof fetch): typeof fetch =>
  async (address, init) => {
    const response = await fetcher(address, init);
    if (response.ok) return response;
    const text = await response.text();
    if (/"error"\s*:\s*\{/.test(text) && [400, 404, 409, 500].includes(response.status))
      return new Response(text, response);
    throw statusError(response.status, Object.fromEntries(response.headers), Buffer.from(text));
  };
