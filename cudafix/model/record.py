"""`@record`: a frozen dataclass that is quick to define.

`dataclass` compiles six methods anew for each class, which for our records would take a third of the time of a plan.
Records share the ones below.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields, is_dataclass
from functools import cache
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


@cache
def _layout(cls: Any) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Callable[[], Any]]]:
    """The fields that can be given in order, the defaults, and the makers of the defaults that are not shared."""
    own = fields(cls)
    defaults = {one.name: one.default for one in own if one.default is not MISSING}
    makers = {one.name: one.default_factory for one in own if one.default_factory is not MISSING}
    return tuple(one.name for one in own if not one.kw_only), defaults, makers


def _initialize(self: Any, /, *ordered: Any, **named: Any) -> None:
    names, defaults, makers = _layout(self.__class__)
    given, values = dict(zip(names, ordered, strict=False), **named), self.__dict__
    values.update(defaults)
    for name, make in makers.items():
        values[name] = make()
    values.update(given)
    if len(given) != len(ordered) + len(named) or values.keys() != self.__dataclass_fields__.keys():
        # This raises the TypeError that names the argument.
        self.__signature__.bind(*ordered, **named)


class _FieldsSignature:
    """What `inspect.signature` and `help` show for a record, worked out when they ask."""

    def __get__(self, instance: object, cls: Any) -> Signature:
        names, defaults, makers = _layout(cls)
        shown = defaults | {name: make() for name, make in makers.items()}
        kinds: dict[str, Any] = dict.fromkeys(names, Parameter.POSITIONAL_OR_KEYWORD)
        kinds |= {one.name: Parameter.KEYWORD_ONLY for one in fields(cls) if one.kw_only}
        return Signature([Parameter(name, kinds[name], default=shown.get(name, Parameter.empty)) for name in kinds])


def _equals(self: Any, other: object) -> bool:
    return _values(self) == _values(other) if type(other) is type(self) else NotImplemented


def _values(self: Any) -> tuple[object, ...]:
    return tuple(map(self.__dict__.__getitem__, self.__dataclass_fields__))


def _shown(self: Any) -> str:
    values = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"


def _refuse_change(self: Any, name: str, value: object = None) -> None:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


def _record(cls: Any) -> Any:
    # dataclass would spell out the signature for a class with no docstring.
    cls.__doc__ = cls.__doc__ or cls.__name__
    # Only a frozen dataclass may extend a frozen one.
    dataclass(init=False, eq=False, repr=False, frozen=is_dataclass(cls))(cls)
    cls.__dataclass_params__.frozen = True
    cls.__setattr__ = cls.__delattr__ = _refuse_change
    cls.__init__, cls.__signature__ = _initialize, _FieldsSignature()
    cls.__eq__, cls.__hash__ = _equals, lambda self: hash(_values(self))
    cls.__repr__ = vars(cls).get("__repr__", _shown)
    return cls


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(field,))
    def record(cls: type[T]) -> type[T]: ...

else:
    record = _record
