"""Reads `[feature, file]` from each line, sends that payload, checks the echoes and prints the milliseconds."""

import json
import sys
import time
import uuid
from functools import cache
from pathlib import Path

from agent_reach import Mesh, StateEvent

mesh = Mesh()


def stream(payload):
    answer = mesh.stream("deal", payload)
    records = [record for chunk in answer for record in chunk["records"]]
    return [{"records": records, **answer.result()}]


def ask(payload):
    task = mesh.submit("ask", payload)
    asked = next(e.task.questions[0] for e in task.events() if isinstance(e, StateEvent) and e.task.questions)
    task.answer(payload)
    return [asked.question, task.result()]


FEATURES = {
    "call": lambda payload: [mesh.call("echo", payload)],
    "keyed": lambda payload: [mesh.call("echo", payload, idempotency_key=str(uuid.uuid4()))],
    "task": lambda payload: [mesh.submit("echo", payload).result()],
    "run": lambda payload: [mesh.run("relay", payload).result()],
    "broadcast": lambda payload: [outcome.result for outcome in mesh.broadcast("everyone", payload)],
    "stream": stream,
    "ask": ask,
}


@cache
def load(file):
    return json.loads(Path(file).read_bytes())


for line in sys.stdin:
    feature, file = json.loads(line)
    sent = load(file)
    start = time.perf_counter()
    echoes = FEATURES[feature](sent)
    elapsed = time.perf_counter() - start
    if echoes != [sent] * (2 if feature in ("broadcast", "ask") else 1):
        sys.exit(f"A wrong echo: {str(echoes)[:300]}")
    del echoes
    print(elapsed * 1000, flush=True)
