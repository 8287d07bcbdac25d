"""`@record`: a frozen dataclass that is quick to define."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


def _equals(self: Any, other: object) -> bool:
    return _values(self) == _values(other) if type(other) is type(self) else NotImplemented


def _values(self: Any) -> tuple[object, ...]:
    return tuple(map(self.__dict__.__getitem__, self.__dataclass_fields__))


def _shown(self: Any) -> str:
    values = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"


def _record(cls: Any) -> Any:
    # dataclass would compile these three anew for each class, which took a tenth of the time of a plan.
    cls.__eq__, cls.__hash__ = _equals, lambda self: hash(_values(self))
    cls.__repr__ = vars(cls).get("__repr__", _shown)
    return dataclass(frozen=True, eq=False, repr=False)(cls)


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(field,))
    def record(cls: type[T]) -> type[T]: ...

else:
    record = _record
