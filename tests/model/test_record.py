"""A record acts as a frozen dataclass does."""

import dataclasses
import inspect
import pickle

import pytest

from cudafix.model.record import record


@record
class Point:
    x: int
    y: int = 2
    note: str = dataclasses.field(default="", kw_only=True)
    tags: dict = dataclasses.field(default_factory=dict)


@record
class Labelled(Point):
    label: str = ""


def test_fields_are_given_in_order_by_name_or_by_default():
    assert dataclasses.astuple(Labelled(1, 2, {}, "a")) == (1, 2, "", {}, "a")
    assert Point(1).tags is not Point(1).tags
    assert dataclasses.replace(Point(1), y=3) == Point(1, 3) == pickle.loads(pickle.dumps(Point(y=3, x=1)))
    assert str(inspect.signature(Point)) == "(x, y=2, tags={}, *, note='')"


@pytest.mark.parametrize(
    ("ordered", "named"), [((), {}), ((1, 2, {}, 4), {}), ((1,), {"x": 1}), ((1,), {"z": 1}), ((), {"z": 1})]
)
def test_wrong_arguments_are_refused(ordered, named):
    with pytest.raises(TypeError):
        Point(*ordered, **named)


def test_it_cannot_be_changed_and_a_frozen_dataclass_can_extend_it():
    @dataclasses.dataclass(frozen=True)
    class Theirs(Point):
        z: int = 0

    for point in (Point(1), Labelled(1), Theirs(1, z=5)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            point.x = 2
        with pytest.raises(dataclasses.FrozenInstanceError):
            del point.x
