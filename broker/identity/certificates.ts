import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import type { MeshFolder } from "../mesh-folder.js";
import { writePrivateFile } from "../private-file.js";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY = 86_400_000;
/** The longest that Apple's systems accept. */
const SERVER_DAYS = 825;
const CA_DAYS = 20 * 365;

const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const pemOf = (key: webcrypto.CryptoKey) => String(KeyObject.from(key).export({ type: "pkcs8", format: "pem" }));
/** From yesterday, for machines whose clocks are behind. */
const validFor = (days: number) => ({
  notBefore: new Date(Date.now() - DAY),
  notAfter: new Date(Date.now() + (days - 1) * DAY),
});

async function createAuthority(folder: MeshFolder): Promise<void> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: "CN=agent-reach mesh CA",
    keys,
    signingAlgorithm: ALGORITHM,
    ...validFor(CA_DAYS),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  writePrivateFile(folder.path("tls", "ca.key"), pemOf(keys.privateKey));
  writePrivateFile(folder.path("nats", "ca.pem"), `${certificate.toString("pem")}\n`);
}

/** Writes a new certificate for `hosts`, under the mesh's own CA. A CA that the user put in its place is left alone. */
export async function writeCertificates(folder: MeshFolder, hosts: string[]): Promise<void> {
  if (!folder.caFile) await createAuthority(folder);
  if (!existsSync(folder.path("tls", "ca.key"))) return;
  const ca = new x509.X509Certificate(readFileSync(folder.path("nats", "ca.pem"), "utf8"));
  const caKey = createPrivateKey(readFileSync(folder.path("tls", "ca.key"))).export({ type: "pkcs8", format: "der" });
  const keys = await newKeys();
  const names = [...new Set(hosts)].map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: "CN=agent-reach broker",
    issuer: ca.subject,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey("pkcs8", caKey, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    ...validFor(SERVER_DAYS),
    extensions: [
      new x509.SubjectAlternativeNameExtension(names),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      // Nodes are each other's clients.
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(ca.publicKey),
    ],
  });
  writePrivateFile(folder.path("nats", "server.key"), pemOf(keys.privateKey));
  writePrivateFile(folder.path("nats", "server.pem"), `${certificate.toString("pem")}\n`);
}
