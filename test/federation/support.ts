import { accept, invite } from "../../broker/federation/invitation.js";
import { PeerBook } from "../../broker/federation/peer-book.js";
import { Federation } from "../../sidecar/federation/federation.js";
import { operatorOf } from "../registry/support.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";
import { faultyLink } from "../support/proxy.js";
import { freePort, until } from "../support/until.js";

/** A mesh that runs its bridges in this process. */
export async function federatedMesh(name: string, settings = {}) {
  const mesh = await testMesh(settings);
  const location = { dir: mesh.broker.dir };
  const book = new PeerBook(location.dir);
  const operator = await operatorOf(mesh.broker);
  let federation = await Federation.start({ location });
  cleanUp(() => federation.close());
  return {
    ...mesh,
    name,
    book,
    operator,
    client: await mesh.join(),
    stopBridges: () => federation.close(),
    async startBridges() {
      federation = await Federation.start({ location });
    },
    /** The card that stands for a peer. */
    cardOf: (peer: string) => operator.directory.card(`peer:mesh:${peer}`),
    /** Resolves once this mesh's client can reach a peer's capability. */
    sees(peer: string, tag: string) {
      return until(async () => {
        const card = (await this.client.agents()).find(({ agent_id }) => agent_id === `peer:mesh:${peer}`);
        return card?.status === "active" && card.capabilities.some((offer) => offer.name === tag);
      }, `${name} to see ${tag} of ${peer}`);
    },
  };
}

/** Joins two meshes through a link that the test can cut. */
export async function federate(host, hostExports: string[], guest, guestExports: string[], options = {}) {
  const port = await freePort();
  const link = await faultyLink(`127.0.0.1:${port}`);
  const advertise = link.url.replace("nats://", "");
  const invitation = await invite(host.book, guest.name, hostExports, { listen: String(port), advertise, ...options });
  accept(guest.book, host.name, guestExports, invitation);
  return link;
}
