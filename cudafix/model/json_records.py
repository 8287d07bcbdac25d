"""Records to JSON values and back, checked against their annotations.

A missing field takes its default and an unknown one is passed over, so that a stored record
opens in later releases as long as new fields have defaults.
"""

from __future__ import annotations

import dataclasses
import types
import typing
from functools import cache
from typing import Any, TypeVar

from cudafix.model.errors import InputError

T = TypeVar("T")
SCHEMA = 1
UNLISTED = {"unlisted": True}
"""The metadata of a field that JSON leaves out."""
_JSON_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        listed = (field.name for field in dataclasses.fields(value) if "unlisted" not in field.metadata)
        return {name: to_json(getattr(value, name)) for name in listed}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    return value


def from_json(record: type[T], value: object, where: str = "") -> T:
    """Build `record` from parsed JSON, or raise InputError naming the field that is wrong."""
    return typing.cast(T, _decode(record, value, where))


@cache
def _annotations(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record, include_extras=True)


def _wrong(where: str, expected: str, value: object) -> InputError:
    return InputError(f"{where or 'the top level'} should be {expected}, not {value!r:.60}")


def _decode(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _decode_union(arguments, value, where)
    if kind is Any:
        return value
    if origin is typing.Annotated:
        decoded = _decode(arguments[0], value, where)
        try:
            arguments[1](decoded)
        except ValueError:
            raise _wrong(where, "a valid version or architecture", value) from None
        return decoded
    if origin is typing.Literal:
        if value not in arguments:
            raise _wrong(where, "one of " + ", ".join(map(str, arguments)), value)
        return value
    if origin is tuple:
        if not isinstance(value, list):
            raise _wrong(where, "a list", value)
        if arguments[0] is str and all(type(item) is str and "\0" not in item for item in value):
            # Nearly every value is a name in such a list.
            return tuple(value)
        return tuple(_decode(arguments[0], item, f"{where}[{at}]") for at, item in enumerate(value))
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise _wrong(where, "an object", value)
        if origin is dict:
            return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
        return _decode_record(kind, value, where)
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise _wrong(where, _JSON_NAMES[kind], value)
    if kind is str and "\0" in value:
        raise _wrong(where, "text with no NUL character", value)
    return value


def _decode_union(members: tuple[Any, ...], value: Any, where: str) -> Any:
    """Decodes `value` as the member that fits it. Records whose fields are nearest its keys are tried first."""
    if value is None and types.NoneType in members:
        return None
    errors = []
    kinds = [member for member in members if member is not types.NoneType]
    for kind in sorted(kinds, key=lambda kind: _misfit(kind, value)):
        try:
            return _decode(kind, value, where)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _misfit(kind: Any, value: Any) -> int:
    """Counts the names that only one of a record and an object has."""
    if not (dataclasses.is_dataclass(kind) and isinstance(value, dict)):
        return 0
    return len({field.name for field in dataclasses.fields(kind)} ^ value.keys())


def _decode_record(record: Any, value: dict[str, Any], where: str) -> Any:
    decoded = {}
    for field in dataclasses.fields(record):
        place = f"{where}.{field.name}" if where else field.name
        if field.name in value:
            decoded[field.name] = _decode(_annotations(record)[field.name], value[field.name], place)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise InputError(f"{place} is missing")
    return record(**decoded)
