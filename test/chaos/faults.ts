import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster, Node } from "./cluster.js";
import type { Condition, Link } from "./link.js";
import type { Member } from "./member.js";
import { seeded } from "./random.js";

/** Each fault lasts for `ms`, and has healed when it resolves. */
type Fault<Target> = (target: Target, ms: number) => Promise<void>;

async function degrade(links: Link[], condition: Condition, ms: number): Promise<void> {
  for (const link of links) link.set(condition);
  await sleep(ms);
  for (const link of links) link.set("healthy");
}

async function freeze(target: Member | Node, ms: number): Promise<void> {
  target.signal("SIGSTOP");
  await sleep(ms);
  target.signal("SIGCONT");
}

async function killNodes(nodes: Node[], ms: number): Promise<void> {
  await Promise.all(nodes.map((node) => node.kill()));
  await sleep(ms);
  await Promise.all(nodes.map((node) => node.start()));
}

const PROCESS_FAULTS: Record<string, Fault<Member>> = {
  async kill(member, ms) {
    await member.stop("SIGKILL");
    await sleep(ms);
    member.start();
  },
  async restart(member) {
    await member.stop("SIGTERM");
    member.start();
  },
  freeze,
};

const MEMBER_FAULTS: Record<string, Fault<Member>> = {
  ...PROCESS_FAULTS,
  cut: ({ links }, ms) => degrade(links, "cut", ms),
  silence: ({ links }, ms) => degrade(links, "silent", ms),
  deafen: ({ links }, ms) => degrade(links, "deaf", ms),
  delay: ({ links }, ms) => degrade(links, ms / 10, ms),
  // Up to an hour either way, and it stays.
  skew: async (member, ms) => member.skewClock(Math.round(Math.sin(ms) * 3_600_000)),
};

function brokerFaults({ nodes, fillStore }: Cluster): Record<string, Fault<Node>> {
  const always: Record<string, Fault<Node>> = {
    "kill node": (node, ms) => killNodes([node], ms),
    "freeze node": (node, ms) => freeze(node, 2 * ms),
    async "fill store"(_, ms) {
      const makeRoom = await fillStore();
      await sleep(ms);
      await makeRoom();
    },
  };
  if (nodes.length === 1) return always;
  return {
    ...always,
    "isolate node": ({ routes }, ms) => degrade(routes, ms % 2 ? "cut" : "silent", 2 * ms),
    "delay node": ({ routes }, ms) => degrade(routes, ms / 10, ms),
    "kill all nodes": (_, ms) => killNodes(nodes, ms / 4),
  };
}

export interface Storm {
  seed: string;
  seconds: number;
  /** The mean time between two members' faults, and the calm between two of the broker's. */
  memberPause: number;
  brokerPause: number;
  /** Leaves out the faults that it does not match. */
  only: RegExp;
  onFault(kind: string, target: string, ms: number): void;
}

/** Deals the kinds out like a shuffled deck, so that a short run repeats few. */
function* deal<T>(faults: Record<string, T>, only: RegExp, random: ReturnType<typeof seeded>) {
  const kinds = Object.entries(faults).filter(([kind]) => only.test(kind));
  while (kinds.length > 0) {
    for (const left = [...kinds]; left.length > 0; ) yield left.splice(left.indexOf(random.pick(left)), 1)[0];
  }
}

/** Members' faults overlap each other and the broker's. The broker has one at a time. Resolves once all have healed. */
export async function rage(storm: Storm, cluster: Cluster, members: Member[]): Promise<void> {
  const end = performance.now() + storm.seconds * 1000;
  const calmFor = async (ms: number) => {
    await sleep(Math.max(0, Math.min(ms, end - performance.now())));
    return performance.now() + 10 < end;
  };

  async function harmMembers() {
    const random = seeded(storm.seed, "members");
    const turns = new Map<Member, Promise<void>>();
    for (const [kind, fault] of deal(MEMBER_FAULTS, storm.only, random)) {
      if (!(await calmFor(random.between(0, 2 * storm.memberPause)))) break;
      const member = random.pick(members.filter(({ links }) => links.length > 0 || kind in PROCESS_FAULTS));
      const ms = random.between(200, 5000);
      const strike = async () => {
        if (performance.now() > end) return;
        storm.onFault(kind, member.name, ms);
        await fault(member, ms);
      };
      turns.set(member, (turns.get(member) ?? Promise.resolve()).then(strike));
    }
    await Promise.all(turns.values());
  }

  async function harmBroker() {
    const random = seeded(storm.seed, "broker");
    for (const [kind, fault] of deal(brokerFaults(cluster), storm.only, random)) {
      if (!(await calmFor(random.between(storm.brokerPause / 2, storm.brokerPause * 1.5)))) break;
      const leader = await cluster.settled();
      const node = random.pick([leader, ...cluster.nodes]);
      const ms = random.between(1000, 5000);
      storm.onFault(kind, node === leader ? `${node.name} (leader)` : node.name, ms);
      await fault(node, ms);
    }
  }

  await Promise.all([harmMembers(), harmBroker(), calmFor(Infinity)]);
}
