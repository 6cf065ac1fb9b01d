"""A function as a capability."""

import inspect
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, get_type_hints

from typing_extensions import TypedDict

from ._attempt import Attempt
from ._context import AsyncContext, Context
from ._schemas import Input, Output
from ._threads import in_thread
from ._wire import plain
from .models import Duration

_MAX_DESCRIPTION = 2000


class CapabilityOptions(TypedDict, total=False):
    description: str
    constraints: Sequence[str]
    idempotent: bool
    preemptible: bool
    timeout: Duration


def normalize_tag(tag: str) -> str:
    """As the mesh spells it in an envelope."""
    return unicodedata.normalize("NFKC", tag).strip().lower()


class Capability:
    def __init__(self, name: str, function: Callable[..., Any], options: CapabilityOptions) -> None:
        self._function = function
        inner = inspect.unwrap(function)
        self._is_async = any(
            inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one)
            for one in (function, inner, type(function).__call__)
        )
        self._signature = _signature_of(name, function)
        self._context = self._context_parameter(name)
        self._input = Input(name, [one for one in self._signature.parameters.values() if one.name != self._context])
        yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        self._output = Output(name, Any if yields else self._signature.return_annotation)
        summary = (inspect.getdoc(function) or "") if inspect.isroutine(inner) else ""
        self.declared = {
            "name": name,
            "description": summary[:_MAX_DESCRIPTION] or None,
            "input_schema": self._input.schema,
            "output_schema": self._output.schema,
            **{option: plain(value) for option, value in options.items()},
        }

    async def run(self, attempt: Attempt) -> bytes:
        """Gives the result's JSON. What a generator yields is sent as chunks, and the list of them is its result."""
        named = self._input.arguments(attempt.payload)
        if self._context:
            named[self._context] = AsyncContext(attempt) if self._is_async else Context(attempt)
        ordered = [
            named.pop(one.name) for one in self._signature.parameters.values() if one.kind is one.POSITIONAL_ONLY
        ]

        def run_blocking() -> Any:
            result = self._function(*ordered, **named)
            if not inspect.isgenerator(result):
                return result
            context, chunks = Context(attempt), []
            for chunk in result:
                context.emit(chunk)
                chunks.append(chunk)
            return chunks

        result = self._function(*ordered, **named) if self._is_async else await in_thread(run_blocking)
        if inspect.isawaitable(result):
            result = await result
        if inspect.isasyncgen(result):
            context, chunks = AsyncContext(attempt), []
            async for chunk in result:
                await context.emit(chunk)
                chunks.append(chunk)
            result = chunks
        return self._output.json(result)

    def _context_parameter(self, name: str) -> str | None:
        wanted = AsyncContext if self._is_async else Context
        for one in self._signature.parameters.values():
            if one.annotation is wanted or (one.name == "ctx" and one.annotation is one.empty):
                return one.name
            if one.annotation is AsyncContext or one.annotation is Context:
                kind = "an async" if self._is_async else "a plain"
                raise TypeError(f'"{name}" is {kind} function, so annotate {one.name} as {wanted.__name__}.')
        return None


def _signature_of(name: str, function: Callable[..., Any]) -> inspect.Signature:
    """With its hints evaluated, for modules that keep them as text."""
    try:
        signature = inspect.signature(function, eval_str=True)
        if not inspect.isfunction(inspect.unwrap(function)):
            return signature
        # This also resolves names inside a hint, as in list["Item"].
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        fix = "Define or import the type above the function, at the top level of its module."
        raise TypeError(f'The type hints of "{name}" cannot be read ({error}). {fix}') from error
    parameters = [one.replace(annotation=hints.get(one.name, one.annotation)) for one in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=hints.get("return", signature.return_annotation))
