import { connect } from "node:net";
import { buildConnector, Client, type Dispatcher } from "undici";

/**
 * Requests to one agent's server.
 *
 * A server may close an idle connection just as a request is written to it. HTTP clients cannot tell that from a
 * server that did the work and then died, so they either fail work that never started or run it twice. Here idle
 * connections are dropped before any usual server would, and a request is sent again only on proof that it was not read.
 */

export const IDLE_MS = 500;
const CONNECT_MS = 5000;
/** How long to keep no connections to a server that was seen closing one. */
const WARY_MS = 10_000;
/** The proof needs a request that leaves in one write, so longer ones get a connection of their own. */
const REUSE_UP_TO = 20_000;

export type ResponseHeaders = Record<string, string | string[] | undefined>;

export interface Outgoing {
  method: "GET" | "POST";
  path: string;
  /** Names and values in turn. */
  headers: string[];
  body?: string;
}

/** Gets a response. `end` or `fail` is called once. What `head` or `data` throws goes to `fail`. */
export interface Receiver {
  head(status: number, headers: ResponseHeaders): void;
  data(chunk: Buffer): void;
  end(): void;
  /** `sent` is false if the server certainly did not read the request. */
  fail(error: Error, sent: boolean): void;
}

export interface Transfer {
  abort(reason: Error): void;
}

interface Connection {
  client: Client;
  /** `unread`: the server had closed the connection before the request reached it. */
  state: "idle" | "waiting" | "unread" | "reading";
}

const dial = buildConnector({ timeout: CONNECT_MS, autoSelectFamily: true });

export class HttpClient {
  readonly #origin: URL;
  readonly #kept: Connection[] = [];
  readonly #single: Connection[] = [];
  readonly #clients: Client[] = [];
  #waryUntil = 0;

  constructor(origin: string) {
    this.#origin = new URL(origin);
  }

  send(request: Outgoing, receiver: Receiver): Transfer {
    let controller: Dispatcher.DispatchController | undefined;
    let aborted: Error | undefined;
    const dispatch = (home: Connection[]): void => {
      const connection = home.pop() ?? this.#open(home === this.#kept);
      const release = () => {
        controller = undefined;
        connection.state = "idle";
        home.push(connection);
      };
      connection.client.dispatch(request, {
        onRequestStart(started) {
          if (aborted) return started.abort(aborted);
          controller = started;
          connection.state = "waiting";
        },
        onResponseStart(_, status, headers) {
          connection.state = "reading";
          if (status >= 200) receiver.head(status, headers);
        },
        onResponseData: (_, chunk) => receiver.data(chunk),
        onResponseEnd() {
          release();
          receiver.end();
        },
        onResponseError: (_, error) => {
          const sent = controller !== undefined;
          const unread = connection.state === "unread";
          release();
          if (unread && !aborted) dispatch(this.#single);
          else receiver.fail(error, sent);
        },
      });
    };
    const reuse = (request.body?.length ?? 0) <= REUSE_UP_TO && performance.now() >= this.#waryUntil;
    dispatch(reuse ? this.#kept : this.#single);
    return {
      abort(reason) {
        aborted = reason;
        controller?.abort(reason);
      },
    };
  }

  /** Whether the server accepts a TCP connection. */
  accepts(): Promise<boolean> {
    const { hostname, port, protocol } = this.#origin;
    const address = {
      host: hostname.replace(/^\[|\]$/g, ""),
      port: Number(port) || (protocol === "https:" ? 443 : 80),
    };
    return new Promise((resolve) => {
      const socket = connect({ ...address, timeout: CONNECT_MS, autoSelectFamily: true });
      const finish = (accepted: boolean) => () => {
        socket.destroy();
        resolve(accepted);
      };
      socket.on("connect", finish(true)).on("error", finish(false)).on("timeout", finish(false));
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#clients.map((client) => client.destroy()));
  }

  #open(keep: boolean): Connection {
    const client = new Client(this.#origin, {
      // An agent may think for as long as its attempt allows.
      headersTimeout: 0,
      bodyTimeout: 0,
      pipelining: keep ? 1 : 0,
      keepAliveTimeout: IDLE_MS,
      keepAliveMaxTimeout: IDLE_MS,
      keepAliveTimeoutThreshold: IDLE_MS,
      connect: (options, done) =>
        dial(options, (...outcome) => {
          const socket = outcome[1];
          if (keep) {
            socket?.once("end", () => {
              if (connection.state === "reading") return;
              this.#waryUntil = performance.now() + WARY_MS;
              if (connection.state === "idle") return;
              // A server that closed before the request reached it has answered the request with a reset, so this
              // write fails. After a server that read the request and then closed, it succeeds.
              socket.write("\r\n");
              if (socket.errored) connection.state = "unread";
            });
          }
          done(...outcome);
        }),
    });
    const connection: Connection = { client, state: "idle" };
    this.#clients.push(client);
    return connection;
  }
}
