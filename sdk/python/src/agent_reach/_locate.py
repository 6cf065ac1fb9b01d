"""Finds a sidecar's URL and token, in the arguments, the environment or the mesh folder."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from .errors import SetupError

Folder: TypeAlias = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)


class Entry(BaseModel):
    """What a sidecar writes about itself into the mesh folder."""

    agent_id: str
    url: str
    token: str
    generated: bool
    pid: int
    started_at: float


def mesh_folder(given: Folder) -> Path:
    return Path(given or os.environ.get("REACH_DIR") or ".agent-reach").resolve()


def named_address(url: str | None, token: str | None, folder: Folder) -> Address | None:
    """The sidecar that the arguments or the environment name. A folder in the arguments beats the environment."""
    url = (url or ("" if folder else os.environ.get("REACH_SIDECAR_URL", ""))).strip().rstrip("/")
    if not url:
        return None
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise SetupError(f"The sidecar's address ({url}) is not a URL. Write it like http://127.0.0.1:7701.")
    token = (token or os.environ.get("REACH_TOKEN", "")).strip()
    if token:
        return Address(url, token)
    if found := running_sidecar(folder, lambda entry: entry.url == url):
        return found
    raise SetupError(f"No token is known for {url}. Set REACH_TOKEN to what `agent-reach token <agent id>` prints.")


def gateway_address(folder: Folder) -> Address:
    if found := running_sidecar(folder, lambda entry: entry.agent_id.startswith("gateway:mesh:")):
        return found
    raise SetupError(
        f"No gateway is running in {mesh_folder(folder)}. Start a mesh with `agent-reach up`, "
        "set REACH_DIR to its folder, or set REACH_SIDECAR_URL and REACH_TOKEN."
    )


def running_sidecar(folder: Folder, fits: Callable[[Entry], bool]) -> Address | None:
    entries = []
    for path in mesh_folder(folder).glob("tokens/*.json"):
        try:
            entries.append(Entry.model_validate_json(path.read_bytes()))
        except (OSError, ValidationError):
            continue
    running = [entry for entry in entries if fits(entry) and _is_running(entry.pid)]
    newest = max(running, key=lambda entry: entry.started_at, default=None)
    return Address(newest.url, newest.token) if newest else None


def _is_running(pid: int) -> bool:
    # On Windows, signal 0 would interrupt the process.
    if os.name == "nt":
        return True
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
