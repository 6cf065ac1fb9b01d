import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { cleanUp } from "./cleanup.js";

/** A loopback TCP link to a broker that a test can cut and restore. */
export async function faultyLink(url: string) {
  const target = Number(url.split(":").at(-1));
  const sockets = new Set<Socket>();
  let cut = false;
  let swallow: ((text: string) => boolean) | undefined;
  const brokerSides = new Set<Socket>();
  let resumeOn: RegExp | undefined;
  const sever = () => {
    for (const socket of sockets) socket.destroy();
  };
  const server = createServer((near) => {
    if (cut) return void near.destroy();
    const far = connect(target, "127.0.0.1");
    brokerSides.add(far);
    near.on("data", (data) => {
      if (resumeOn?.test(data.toString())) for (const socket of brokerSides) socket.resume();
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("error", () => undefined);
      from.on("close", () => sockets.delete(from) && to.destroy());
      from.on("data", (data) => {
        if (!swallow?.(data.toString())) return void to.write(data);
        swallow = undefined;
        sever();
      });
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanUp(() => {
    server.close();
    sever();
  });
  return {
    url: `nats://127.0.0.1:${(server.address() as AddressInfo).port}`,
    cut() {
      cut = true;
      sever();
    },
    restore() {
      cut = false;
    },
    /** Holds back what the broker sends until the client sends something that matches. */
    stallUntil(pattern: RegExp) {
      resumeOn = pattern;
      for (const socket of brokerSides) socket.pause();
    },
    /** Loses the next traffic that matches, in either direction, together with the connection. */
    lose: (pattern: RegExp) =>
      new Promise<void>((resolve) => {
        swallow = (text) => {
          if (pattern.test(text)) resolve();
          return pattern.test(text);
        };
      }),
  };
}
