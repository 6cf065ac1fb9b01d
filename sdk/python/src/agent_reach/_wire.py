"""Python values as the sidecar's HTTP API spells them."""

import json
from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from pydantic_core import to_jsonable_python

from .errors import InvalidInputError


def encode(value: object, what: str = "The payload") -> bytes:
    try:
        text = json.dumps(to_jsonable_python(value), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        fix = "Use dicts, lists, text, finite numbers, dataclasses or pydantic models."
        raise InvalidInputError(f"{what} cannot be sent as JSON ({error}). {fix}") from error
    # Half a surrogate pair has no UTF-8, and this spells it as JSON's own escape.
    return text.encode(errors="backslashreplace")


def result_of(response: httpx.Response) -> Any:
    """An HTTP agent may answer with something other than JSON, which comes as text or as bytes."""
    kind = response.headers.get("content-type", "application/json")
    if kind.startswith("application/json"):
        return json.loads(response.content or b"null")
    return response.text if kind.startswith("text/") else response.content


def segment(name: str) -> str:
    return quote(name, safe="")


def plain(value: object) -> object:
    return f"{round(value / timedelta(milliseconds=1))}ms" if isinstance(value, timedelta) else value


def query_of(options: Mapping[str, object]) -> dict[str, Any]:
    """The sidecar checks names and values, so they pass as they are."""
    query: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            query[name] = encode(dict(value), name).decode()
        elif isinstance(value, list | tuple | set | frozenset):
            items = [str(plain(item)) for item in value]
            query[name] = ",".join(items) if name == "backoff" else items
        elif value is not None:
            query[name] = plain(value)
    return query


class ServerEvent(NamedTuple):
    name: str
    data: Any
    id: str


async def server_events(response: httpx.Response) -> AsyncIterator[ServerEvent]:
    """The sidecar writes each event's JSON on one line."""
    # httpx's aiter_lines also breaks at U+2028 and U+0085, which may stand inside a JSON string.
    fields: dict[bytes, bytes] = {}
    pending = bytearray()
    async for received in response.aiter_bytes():
        pending += received
        if b"\n" not in received:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if line:
                name, _, value = bytes(line).partition(b": ")
                fields[name] = value
            elif b"data" in fields:
                yield ServerEvent(
                    fields[b"event"].decode(), json.loads(fields[b"data"]), fields.get(b"id", b"").decode()
                )
                fields = {}
