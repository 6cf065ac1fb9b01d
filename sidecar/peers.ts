import type { Msg } from "@nats-io/transport-node";
import type { Broker } from "../broker/connection.js";
import type { Logger } from "../broker/log.js";
import { decodeFrames, encodeFrame, type Frame, type FrameOf, type QuestionFrame } from "../protocol/frames.js";
import { ANY_ADDRESS, type Member, senderOf, subjects } from "../protocol/subjects.js";
import { Ticker } from "./ticker.js";
import { young } from "./young.js";

/** The sender of a frame, as the broker vouches for it. */
export interface Sender extends Member {
  address: string;
}

type Handler<Type extends Frame["type"], Result = void> = (frame: FrameOf<Type>, body: string, from: Sender) => Result;

interface Asked {
  batch: number;
  until: number;
  resolve: (answer: string | undefined) => void;
}

interface Outbox {
  id: number;
  text: string;
  /** Whether someone wants to know if the peer is not there. */
  tracked: boolean;
}

const MAX_BATCH_LENGTH = 64 * 1024;
const LINGER = { turns: 3, frames: 16 };
const MAX_KNOWN_SENDERS = 4096;

/** Frames to and from other sidecars. Those for one peer that are ready in the same turn share a NATS message. */
export class Peers {
  /** Called with a batch that certainly reached nobody. */
  readonly bounceListeners: ((batch: number) => void)[] = [];
  /** While more frames keep coming, wait a few turns for them. Only where no handler can make a turn long. */
  lingers = false;
  /** When a message was last read, on `performance.now()`. */
  heardAt = 0;

  readonly #broker: Broker;
  readonly #address: string;
  readonly #log: Logger;
  readonly #bouncePrefix: string;
  readonly #handlers = new Map<string, (frame: never, body: string, from: Sender) => void>();
  readonly #senders = new Map<string, Sender>();
  #outboxes = new Map<string, Outbox>();
  #batches = 0;
  #gathered = 0;
  /** The last turn had one frame, so the next is not worth holding back for company. */
  #quiet = true;
  #asked = new Map<number, Asked>();
  #questions = 0;
  readonly #ticker = new Ticker(25, (now) => {
    for (const [n, { until }] of this.#asked) if (now > until) this.#answered(n, undefined);
    this.#asked = young(this.#asked);
    return this.#asked.size > 0;
  });

  constructor(broker: Broker, self: Member, address: string, log: Logger) {
    this.#broker = broker;
    this.#address = address;
    this.#log = log;
    this.#bouncePrefix = `${broker.inbox}.${self.incarnation}.b.`;
    broker.listen(subjects.peer(address, ANY_ADDRESS), (message) => this.#receive(message));
    broker.listen(`${this.#bouncePrefix}*`, ({ subject, headers }) => {
      if (headers?.code === 503) this.#bounce(Number(subject.slice(this.#bouncePrefix.length)));
    });
    this.on("answer", ({ n }, answer) => this.#answered(n, answer));
  }

  on<Type extends Frame["type"]>(type: Type, handler: Handler<Type>): void {
    this.#handlers.set(type, handler);
  }

  /** Answers a kind of question. If the handler fails, the answer is empty. */
  serve<Type extends QuestionFrame["type"]>(type: Type, handler: Handler<Type, string | Promise<string>>): void {
    this.#handlers.set(type, async (question: QuestionFrame, body, from) => {
      let answer = "";
      try {
        answer = await handler(question as FrameOf<Type>, body, from);
      } catch (error) {
        this.#log.debug({ err: error, from: from.agent_id }, "A question could not be answered");
      }
      this.send(from.address, { v: 1, type: "answer", n: question.n }, answer);
    });
  }

  /** Numbers the question. Resolves with its answer, or with undefined if the peer is not there or stays silent. */
  ask(to: string, question: QuestionFrame, body: string, patience: number): Promise<string | undefined> {
    question.n = ++this.#questions;
    const batch = this.sendEncoded(to, encodeFrame(question, body), true);
    this.#ticker.wake();
    return new Promise((resolve) =>
      this.#asked.set(question.n, { batch, until: performance.now() + patience, resolve }),
    );
  }

  send(to: string, frame: Frame, body?: string): void {
    this.sendEncoded(to, encodeFrame(frame, body));
  }

  /** Returns the batch that the frame travels in. Only a `tracked` one can bounce. */
  sendEncoded(to: string, text: string, tracked = false): number {
    let outbox = this.#outboxes.get(to);
    if (outbox && outbox.text.length + text.length > MAX_BATCH_LENGTH) {
      this.#publish(to, outbox);
      outbox = undefined;
    }
    if (!outbox) {
      outbox = { id: ++this.#batches, text: "", tracked };
      this.#outboxes.set(to, outbox);
    }
    outbox.text += text;
    outbox.tracked ||= tracked;
    if (this.#gathered++ === 0) {
      setImmediate(this.#endTurn);
      if (this.#quiet) this.flush();
    }
    return outbox.id;
  }

  readonly flush = (): void => {
    const outboxes = this.#outboxes;
    this.#outboxes = new Map();
    for (const [to, outbox] of outboxes) this.#publish(to, outbox);
  };

  readonly #endTurn = (turns = 0, framesBefore = 0): void => {
    const frames = this.#gathered;
    if (this.lingers && !this.#quiet && frames > framesBefore && frames < LINGER.frames && turns < LINGER.turns) {
      return void setImmediate(this.#endTurn, turns + 1, frames);
    }
    this.#quiet = frames === 1;
    this.#gathered = 0;
    this.flush();
  };

  #publish(to: string, { id, text, tracked }: Outbox): void {
    if (this.#broker.connected) {
      const reply = tracked ? this.#bouncePrefix + id : undefined;
      this.#broker.publish(subjects.peer(to, this.#address), Buffer.from(text), reply);
    } else if (tracked) setImmediate(() => this.#bounce(id));
  }

  #answered(n: number, answer: string | undefined): void {
    this.#asked.get(n)?.resolve(answer);
    this.#asked.delete(n);
  }

  #bounce(batch: number): void {
    for (const [n, asked] of this.#asked) if (asked.batch === batch) this.#answered(n, undefined);
    for (const listener of this.bounceListeners) listener(batch);
  }

  #receive({ subject, data }: Msg): void {
    this.heardAt = performance.now();
    const from = this.#senders.get(subject) ?? this.#meet(subject);
    decodeFrames(
      Buffer.from(data.buffer, data.byteOffset, data.length).toString(),
      (frame, body) => {
        try {
          this.#handlers.get(frame.type)?.(frame as never, body, from);
        } catch (error) {
          this.#log.error({ err: error, from: from.agent_id }, "A frame could not be handled");
        }
      },
      (problem, n) => {
        this.#log.warn({ from: from.agent_id, problem }, "Refused a bad envelope");
        if (n === undefined) return;
        const detail = `The envelope cannot be used. ${problem}\nCheck that both sidecars run the same release.`;
        const error = { code: "INVALID_INPUT", detail, retryable: false } as const;
        this.send(from.address, { v: 1, type: "error", n, load: 0, error });
      },
    );
  }

  #meet(subject: string): Sender {
    if (this.#senders.size >= MAX_KNOWN_SENDERS) this.#senders.clear();
    const sender = { ...senderOf(subject), address: subject.split(".").slice(-3).join(".") };
    this.#senders.set(subject, sender);
    return sender;
  }
}
