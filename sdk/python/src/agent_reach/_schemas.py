"""A function's type hints, as checks on its input and result and as JSON Schema for its card."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema
from typing_extensions import is_typeddict

from ._wire import encode
from .errors import InvalidInputError, PermanentError

T = TypeVar("T")


class _Whole:
    pass


Payload: TypeAlias = Annotated[T, _Whole]
"""Marks the parameter that takes the whole payload, as in `def total(prices: Payload[list[float]])`."""


class _Schemas(GenerateJsonSchema):
    """Callers' sidecars enforce these schemas, so they must not refuse what the function would take."""

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        # `date-time` demands a time zone.
        return {"type": "string", "format": "iso-date-time"}

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return {"type": "string", "description": "A time of day, such as 09:30"}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return {"type": ["string", "number"], "description": "An ISO 8601 duration, or seconds"}

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # Patterns differ by language: \w takes Chinese here, and not in JSON Schema.
        return {"x-pattern" if key == "pattern" else key: value for key, value in super().str_schema(schema).items()}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _problems(error: ValidationError) -> str:
    found = error.errors(include_url=False, include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, one['loc'])) or 'it'}: {one['msg']}" for one in found)


def _takes_whole_payload(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _Whole in get_args(hint) or _takes_whole_payload(get_args(hint)[0])
    is_class = get_origin(hint) is None and isinstance(hint, type)
    return is_class and (issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint) or is_typeddict(hint))


class Input:
    """The payload's fields are the parameters. A lone model, or a lone `Payload[…]`, takes the payload whole."""

    def __init__(self, name: str, parameters: Sequence[inspect.Parameter]) -> None:
        self._name = name
        self._named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        takes_more = any(one.kind is one.VAR_KEYWORD for one in parameters)
        self._takes_nothing = not self._named and not takes_more
        self._whole = len(self._named) == 1 and not takes_more and _takes_whole_payload(self._named[0].annotation)
        if not self._whole and any(_Whole in get_args(one.annotation) for one in self._named):
            raise TypeError(f'"{name}" has a Payload[…] parameter beside others. Remove them, or the Payload[…].')
        try:
            self._adapter = TypeAdapter[Any](self._named[0].annotation if self._whole else self._model(takes_more))
            schema = self._adapter.json_schema(schema_generator=_Schemas)
        except PydanticUserError as error:
            raise TypeError(f'A parameter of "{name}" has a type that JSON cannot carry: {error}') from error
        if not self._whole:
            del schema["title"]
            if not schema.get("required"):
                schema["type"] = ["object", "null"]
        self.schema = schema if self._named else None

    def _model(self, takes_more: bool) -> type[BaseModel]:
        # A parameter may have a name that a model's field may not, such as `json` or `_id`.
        fields: dict[str, Any] = {
            f"field_{at}": (
                Annotated[Any if one.annotation is one.empty else one.annotation, Field(alias=one.name)],
                ... if one.default is one.empty else one.default,
            )
            for at, one in enumerate(self._named)
        }
        # A misspelt field must not quietly give way to a default.
        return create_model("Input", __config__=ConfigDict(extra="allow" if takes_more else "forbid"), **fields)

    def arguments(self, payload: Any) -> dict[str, Any]:
        if self._takes_nothing:
            return {}
        try:
            # Even a strict model must take text for a date. The sidecar has checked the JSON types.
            value = self._adapter.validate_python({} if payload is None and not self._whole else payload, strict=False)
        except ValidationError as error:
            raise InvalidInputError(f'The input of "{self._name}" cannot be used. {_problems(error)}') from None
        if self._whole:
            return {self._named[0].name: value}
        named = {one.name: getattr(value, f"field_{at}") for at, one in enumerate(self._named)}
        return {**(value.model_extra or {}), **named}


class Output:
    """A result is checked against the return hint, and sent as that type. With no usable hint it goes as it is."""

    def __init__(self, name: str, hint: Any) -> None:
        self._what = f'The result of "{name}"'
        self._convert: Callable[[Any], Any] = lambda result: result
        self.schema: dict[str, Any] | None = None
        if hint in (inspect.Signature.empty, Any):
            return
        try:
            self.schema = TypeAdapter[Any](hint).json_schema(mode="serialization", schema_generator=_Schemas)
        except PydanticUserError:
            return
        # Only a wrapper takes a config, and without this one NaN would quietly become null.
        wrapped = TypeAdapter[Any](tuple[hint], config=ConfigDict(ser_json_inf_nan="constants"))
        plain = TypeAdapter[Any](hint)
        self._convert = lambda result: wrapped.dump_python(
            (plain.validate_python(result),), mode="json", by_alias=True
        )[0]

    def json(self, result: object) -> bytes:
        # The work is done and the fault is the agent's, so a retry would only repeat both.
        try:
            return encode(self._convert(result), self._what)
        except ValidationError as error:
            raise PermanentError(f"{self._what} does not fit its return type. {_problems(error)}") from None
        except InvalidInputError as error:
            raise PermanentError(error.detail) from None
        except ValueError as error:
            raise PermanentError(f"{self._what} cannot be sent as JSON ({error}).") from None
