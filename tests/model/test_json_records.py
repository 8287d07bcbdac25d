"""Records come back from JSON as they went in."""

import dataclasses
import json
import typing

import pytest

from cudafix.model.environment import Edit
from cudafix.model.errors import InputError
from cudafix.model.json_records import from_json, to_json
from cudafix.model.plan import Plan
from cudafix.model.record import record

from support import hosts


@record
class Mixed:
    value: int | str | tuple[int, ...] | None = None
    edit: Edit | None = None


def round_trip(value):
    return from_json(type(value), json.loads(json.dumps(to_json(value))))


@pytest.mark.parametrize("value", [3, "3", (3, 4), None])
def test_each_member_of_a_union_comes_back(value):
    assert round_trip(Mixed(value)) == Mixed(value)


def test_a_value_that_fits_no_member_is_refused_by_name():
    with pytest.raises(InputError, match="value should be a whole number, not True"):
        from_json(Mixed, {"value": True})


@pytest.mark.parametrize("kind", typing.get_args(Edit))
def test_no_kind_of_edit_is_taken_for_another(kind):
    hints = typing.get_type_hints(kind)
    required = [field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]
    edit = kind(**{name: () if typing.get_origin(hints[name]) is tuple else "x" for name in required})
    assert round_trip(Mixed(edit=edit)).edit == edit


def test_a_whole_plan_comes_back():
    toolkit = hosts.toolkit("12.4.131", self_contained=False)
    plan = hosts.plan(hosts.host([toolkit], python=hosts.python(hosts.torch())), force_arch=True)
    assert plan.folders and plan.findings and len({type(edit) for edit in plan.settings}) > 2
    back = round_trip(plan)
    assert isinstance(back, Plan)
    assert (back.settings, back.findings, to_json(back)) == (
        plan.settings,
        plan.findings,
        json.loads(json.dumps(to_json(plan))),
    )
