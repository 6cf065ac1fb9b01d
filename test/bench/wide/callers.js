// Each caller gives the features of one interface. A feature sends a payload, and resolves to a function that reads the echoes.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { credsAuthenticator, connect as dial, headers } from "nats";
import { connect } from "../../../dist/index.js";
import { CLI } from "../lib/stage.js";
import { a2a, http, mcp } from "./http-callers.js";
import { join, readExactly } from "./payloads.js";

/** `prefix` selects the agent behind another link. */
async function sdk() {
  const mesh = await connect();
  const echo = (result) => () => [result];
  return {
    takesValues: true,
    call: async ({ value, prefix }) => echo(await mesh.call(`${prefix}echo`, value)),
    keyed: async ({ value }) => echo(await mesh.call("echo", value, { idempotencyKey: crypto.randomUUID() })),
    task: async ({ value, prefix }) => echo(await (await mesh.submit(`${prefix}echo`, value)).result()),
    run: async ({ value }) => echo(await (await mesh.run("relay", value)).result()),
    async stream({ value, prefix }) {
      const chunks = [];
      const result = await mesh.call(`${prefix}deal`, value, { onChunk: (chunk) => chunks.push(chunk) });
      return () => [join(chunks, result)];
    },
    async broadcast({ value }) {
      const outcomes = await mesh.broadcast("everyone", value);
      return () => outcomes.map(({ result }) => result);
    },
    async ask({ value }) {
      const task = await mesh.submit("ask", value);
      let question;
      for await (const event of task.events()) {
        question = event.task?.questions?.[0].question;
        if (question) break;
      }
      await task.answer(value);
      const result = await task.result();
      return () => [question, result];
    },
  };
}

async function nats({ servers, creds }) {
  const contents = readFileSync(creds);
  const nc = await dial({ servers, authenticator: credsAuthenticator(contents) });
  async function request(subject, text, fields = {}) {
    const all = headers();
    for (const [name, value] of Object.entries(fields)) all.set(name, value);
    return (await nc.request(subject, Buffer.from(text), { headers: all, timeout: 60_000 })).string();
  }
  const echo = (text) => () => [readExactly(text)];
  return {
    call: async ({ text }) => echo(await request("reach.call.echo", text)),
    keyed: async ({ text }) =>
      echo(await request("reach.call.echo", text, { "Reach-Idempotency-Key": crypto.randomUUID() })),
    async task({ text }) {
      const { seq } = JSON.parse(await request("reach.submit.echo", text));
      const task = await request(`reach.result.${seq}`, "", { "Reach-Wait": "1m" });
      return () => [readExactly(task).result];
    },
  };
}

function cli() {
  const command = async (...args) =>
    (await promisify(execFile)(process.execPath, [CLI, ...args], { maxBuffer: Infinity })).stdout;
  const echo = (text) => () => [readExactly(text)];
  async function whenAsked(id) {
    const child = spawn(process.execPath, [CLI, "task", "events", id, "--json"], { stdio: ["ignore", "pipe", 2] });
    for await (const line of createInterface(child.stdout)) {
      if (!line.includes('"input_required"')) continue;
      child.kill();
      return line;
    }
  }
  return {
    call: async ({ file }) => echo(await command("call", "echo", `@${file}`)),
    keyed: async ({ file }) => echo(await command("call", "echo", `@${file}`, "-k", crypto.randomUUID())),
    task: async ({ file }) => echo(await command("submit", "echo", `@${file}`, "--wait")),
    run: async ({ file }) => echo(await command("run", "relay", `@${file}`)),
    async stream({ file }) {
      const text = await command("call", "deal", `@${file}`, "--stream", "--json");
      return () => {
        const lines = text.trim().split("\n").map(readExactly);
        const chunks = lines.slice(0, -1).map(({ chunk }) => chunk);
        return [join(chunks, lines.at(-1).result)];
      };
    },
    async broadcast({ file }) {
      const text = await command("broadcast", "everyone", `@${file}`, "--json");
      return () => readExactly(text).outcomes.map(({ result }) => result);
    },
    async ask({ file }) {
      const id = (await command("submit", "ask", `@${file}`)).trim();
      const asked = await whenAsked(id);
      await command("task", "answer", id, `@${file}`);
      const result = await command("task", "wait", id);
      return () => [readExactly(asked).task.questions[0].question, readExactly(result)];
    },
  };
}

/** The Python process times and checks each request itself. */
async function python({ interpreter }) {
  const child = spawn(interpreter, [new URL("caller.py", import.meta.url).pathname], { stdio: ["pipe", "pipe", 2] });
  const lines = createInterface(child.stdout);
  const died = once(child, "exit").then(() => Promise.reject(new Error("The Python caller exited.")));
  return {
    async time(feature, { file }) {
      child.stdin.write(`${JSON.stringify([feature, file])}\n`);
      return Number(await Promise.race([once(lines, "line"), died]));
    },
  };
}

export const CALLERS = { sdk, http, nats, python, cli, a2a, mcp };
