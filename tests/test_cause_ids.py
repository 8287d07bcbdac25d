"""Every id that the source can give is in the table of causes, and docs/errors.md is that table."""

import ast
import json
import re
import runpy
from collections import defaultdict

import pytest

from cudafix.data.causes import cause_table

from support import real

ID = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)+")
PACKAGE = real.PROJECT / "cudafix"
SOURCES = {str(path.relative_to(PACKAGE)): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
HOLDERS = ("id", "cause")


def id_positions(trees):
    """For each record or function that takes an id, where it takes it."""
    positions = defaultdict(set)
    for node in (node for tree in trees for node in tree.body):
        if isinstance(node, ast.ClassDef):
            for method in (part for part in node.body if isinstance(part, ast.FunctionDef)):
                after_self = [argument.arg for argument in method.args.args[1:]]
                positions[f"{node.name}.{method.name}"] |= {at for at, name in enumerate(after_self) if name in HOLDERS}
            names = [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
        elif isinstance(node, ast.FunctionDef):
            names = [argument.arg for argument in node.args.args]
        else:
            continue
        positions[node.name] |= {at for at, name in enumerate(names) if name in HOLDERS}
    return positions


def bindings(scope):
    """The expressions that each name in `scope` can stand for."""
    bound = defaultdict(list)
    for node in ast.walk(scope):
        if isinstance(node, ast.FunctionDef):
            bound[node.name] += (part.value for part in ast.walk(node) if isinstance(part, ast.Return | ast.Yield))
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For | ast.comprehension):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
                bound[name].append(getattr(node, "iter", None) or node.value)
    return bound


def texts_behind(node, bound, seen):
    """The constants that an expression can give, through names, tables and the module's own functions."""
    match node:
        case ast.Constant(str(text)):
            return {text}
        case ast.Name(name) if name not in seen:
            seen.add(name)
            parts = bound.get(name, ())
        case ast.Dict(_, parts) | ast.Tuple(parts) | ast.List(parts) | ast.BoolOp(_, parts):
            pass
        case ast.IfExp(_, body, orelse):
            parts = (body, orelse)
        case ast.Call(ast.Attribute(table, "get" | "items" | "values"), arguments):
            parts = (table, *arguments[1:])
        case ast.Call(ast.Name("next"), parts):
            pass
        case ast.Call(part) | ast.Subscript(part) | ast.GeneratorExp(part) | ast.NamedExpr(_, part):
            parts = (part,)
        case _:
            parts = ()
    return {text for part in parts for text in texts_behind(part, bound, seen)}


def ids_given(tree, positions):
    shared = bindings(ast.Module([node for node in tree.body if not isinstance(node, ast.FunctionDef)], []))
    shared |= {node.name: bindings(node)[node.name] for node in tree.body if isinstance(node, ast.FunctionDef)}
    for scope in tree.body:
        bound = shared | bindings(scope)
        for call in (node for node in ast.walk(scope) if isinstance(node, ast.Call)):
            wanted = positions.get(ast.unparse(call.func)) or positions.get(getattr(call.func, "attr", None), ())
            given = [argument for at, argument in enumerate(call.args) if at in wanted]
            given += (keyword.value for keyword in call.keywords if keyword.arg in HOLDERS)
            yield from (text for node in given for text in texts_behind(node, bound, set()) if ID.fullmatch(text))


POSITIONS = id_positions(SOURCES.values())


def test_every_id_in_the_source_is_in_the_table():
    given = {(path, id) for path, tree in SOURCES.items() for id in ids_given(tree, POSITIONS)}
    assert {"target-unknown", "wrong-result", "fabric-manager-not-running"} <= {id for _, id in given}
    assert {(path, id) for path, id in given if id not in cause_table()} == set()


@pytest.mark.parametrize(
    "planted",
    [
        'Finding("no-such-id", "error", "", "")',
        'Block.of("no-such-id", "", fix)',
        'replace(check, cause="no-such-id" if slow else None)',
        '_T = {1: ("no-such-id", "x")}\ndef f():\n  what, fix = _T.get(1)\n  return Objection("a-rule", what, fix)',
        'def g():\n  return "no-such-id", 1\ndef f():\n  what, _ = g()\n  return Block("nvcc", what)',
    ],
)
def test_a_planted_id_is_seen(planted):
    assert set(ids_given(ast.parse(planted), POSITIONS)) == {"no-such-id"}


def test_every_id_in_the_data_is_in_the_table_and_the_table_has_each_once():
    named = []

    def note(pairs):
        named.extend(value for key, value in pairs if key == "cause" and isinstance(value, str))
        return dict(pairs)

    for path in (PACKAGE / "data").rglob("*.json"):
        json.loads(path.read_text(), object_pairs_hook=note)
    assert set(named) <= cause_table().keys()
    assert re.findall(r'"([\w-]+)": \{"needs"', (PACKAGE / "data/causes.json").read_text()) == list(cause_table())


def test_the_page_is_up_to_date():
    script = runpy.run_path(str(real.PROJECT / "scripts/errors_page.py"))
    page = script["PAGE"].read_text()
    assert page == script["with_table"](page), "run scripts/errors_page.py"
