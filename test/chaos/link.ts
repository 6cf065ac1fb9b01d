import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";

/**
 * `cut` resets and refuses connections. `silent` swallows all traffic, and `deaf` only what comes back, so that a write
 * lands and its acknowledgement does not. A number is a delay each way, in milliseconds.
 */
export type Condition = "healthy" | "cut" | "silent" | "deaf" | number;

const addressOf = (server: Server): string => `127.0.0.1:${(server.address() as AddressInfo).port}`;

/** An address that takes connections and never answers. A node that is reset instead dials again ever more often. */
export async function deadEnd(): Promise<string> {
  const server = createServer((socket) => socket.on("error", () => undefined).resume()).unref();
  await once(server.listen(0, "127.0.0.1"), "listening");
  return addressOf(server);
}

/** A loopback TCP link to one port, which can be made to misbehave. */
export class Link {
  readonly #server = createServer((near) => this.#join(near));
  readonly #sockets = new Set<Socket>();
  readonly #target: number;
  #condition: Condition = "healthy";

  private constructor(target: number) {
    this.#target = target;
  }

  static async to(target: number): Promise<Link> {
    const link = new Link(target);
    await once(link.#server.listen(0, "127.0.0.1"), "listening");
    return link;
  }

  get address(): string {
    return addressOf(this.#server);
  }

  set(condition: Condition): void {
    // TCP never skips bytes, so a connection that has lost some cannot go on.
    const lostBytes = this.#condition === "silent" || this.#condition === "deaf";
    if (condition === "cut" || lostBytes) for (const socket of this.#sockets) socket.destroy();
    this.#condition = condition;
  }

  #join(near: Socket): void {
    if (this.#condition === "cut") return void near.destroy();
    const far = connect(this.#target, "127.0.0.1");
    this.#carry(near, far, ["silent"]);
    this.#carry(far, near, ["silent", "deaf"]);
  }

  #carry(from: Socket, to: Socket, lostWhen: Condition[]): void {
    const held: { due: number; act: () => void }[] = [];
    const release = () => {
      while (held[0] && held[0].due <= performance.now()) held.shift()?.act();
      if (held[0]) setTimeout(release, held[0].due - performance.now());
    };
    const inOrder = (act: () => void) => {
      const delay = typeof this.#condition === "number" ? this.#condition : 0;
      if (held.push({ due: performance.now() + delay, act }) === 1) release();
    };
    this.#sockets.add(from.setNoDelay());
    from.on("error", () => undefined);
    from.on("close", () => this.#sockets.delete(from) && inOrder(() => to.destroySoon()));
    from.on("data", (data) => lostWhen.includes(this.#condition) || inOrder(() => to.write(data)));
  }
}
