"""Imports run one way, and the resolver touches nothing. Each guard is also shown a planted fault."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest

from support.real import PROJECT

STAGES = ("probe", "project", "resolve", "emit", "install", "scheduler", "verify", "explain")
LEVELS = {
    "model": 0,
    "data": 1,
    "system": 2,
    "state": 3,
    "binary": 3,
    "inputs": 4,
    **dict.fromkeys(STAGES, 5),
    "api": 6,
    "__init__": 7,
    "cli": 7,
    "__main__": 8,
}
# All that the resolver may use: each name, and whatever lies below it. None reads a file, a variable or the clock.
PURE = (
    *("cudafix.resolve", "cudafix.model", "cudafix.data", "cudafix.__version__"),
    *("__future__", "abc", "bisect", "collections", "contextlib", "dataclasses", "difflib", "enum", "fnmatch"),
    *("functools", "hashlib", "itertools", "json", "math", "operator", "re", "shlex", "string", "textwrap", "typing"),
    *("packaging.requirements", "packaging.specifiers", "packaging.utils", "packaging.version", "os.sep", "os.pathsep"),
    *(f"os.path.{name}" for name in ("basename", "commonpath", "dirname", "isabs", "join", "normpath", "split")),
    "os.path.splitext",
)
IMPURE_BUILTINS = {"open", "input", "print", "eval", "exec", "__import__"}


@pytest.fixture(scope="module")
def package():
    """Each module's syntax tree, by its dotted name. A folder's own module ends in `.__init__`."""
    files = sorted((PROJECT / "cudafix").rglob("*.py"))
    return {".".join(file.relative_to(PROJECT).with_suffix("").parts): ast.parse(file.read_text()) for file in files}


def planted(package, module, code):
    """The package with `code` added to a module, which need not exist."""
    body = package[module].body if module in package else []
    return package | {module: ast.Module([*body, *ast.parse(code).body], [])}


def part_of(name):
    return name.split(".")[1]


def imported(module, nodes):
    """The full name of each thing that these nodes import, with the name that it goes by in the module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.asname or alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from ((f"{source}.{alias.name}", alias.asname or alias.name) for alias in node.names)


def run_on_import(node):
    """The statements that run when a module loads: not a function's, nor those for the type checker alone."""
    if isinstance(node, ast.FunctionDef):
        return
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from run_on_import(child)


def misplaced(package):
    """Modules that lie loose, and those in a folder that has no level."""
    loose = {module for module in package if module.count(".") == 1} - {"cudafix.__init__", "cudafix.__main__"}
    return loose | {module for module in package if part_of(module) not in LEVELS}


def upward_imports(package):
    """Imports of a folder on the same level or a higher one. A name exported by `cudafix` counts as `__init__`'s."""
    found = set()
    for module, tree in package.items():
        for name, _ in imported(module, ast.walk(tree)):
            if not name.startswith("cudafix.") or name == "cudafix.__version__":
                continue
            used = part_of(name) if part_of(name) in LEVELS else "__init__"
            if used != part_of(module) and LEVELS[used] >= LEVELS.get(part_of(module), 0):
                found.add((module, name))
    return found


def modules_loaded(package, importer, name):
    """The modules that importing `name` runs: its own, and those of the folders that `importer` is not already in."""
    words = name.split(".")
    for length in range(1, len(words) + 1):
        prefix = ".".join(words[:length])
        is_named = length == len(words) - 1 and not {name, f"{name}.__init__"} & package.keys()
        if prefix in package:
            yield prefix
        elif f"{prefix}.__init__" in package and (is_named or not importer.startswith(f"{prefix}.")):
            yield f"{prefix}.__init__"


def import_cycle(package):
    """The modules of one cycle of imports that run on loading; empty if there is none."""
    graph = {}
    for module, tree in package.items():
        names = [name for name, _ in imported(module, run_on_import(tree))]
        graph[module] = {loaded for name in names for loaded in modules_loaded(package, module, name)}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def dotted_names(node):
    """Each whole name that the code uses, such as `os.path.join`."""
    inner = node
    while isinstance(inner, ast.Attribute):
        inner = inner.value
    if isinstance(inner, ast.Name):
        yield ast.unparse(node)
    else:
        for child in ast.iter_child_nodes(inner):
            yield from dotted_names(child)


def impurities(package):
    """What the resolver imports or uses that is not on the list of pure things."""
    found = set()
    for module, tree in package.items():
        if part_of(module) != "resolve":
            continue
        full_names = {local: name for name, local in imported(module, ast.walk(tree))}
        # `import os` is judged by what is used of it.
        used = set(full_names.values()) - {"os", "os.path"}
        full_names |= {name.partition(".")[0]: name.partition(".")[0] for name in full_names if "." in name}
        for name in dotted_names(tree):
            first, dot, rest = name.partition(".")
            if first in full_names and f"{full_names[first]}.".startswith("os."):
                used.add(full_names[first] + dot + rest)
            elif name in IMPURE_BUILTINS:
                used.add(name)
        found |= {(module, name) for name in used if not any(f"{name}.".startswith(f"{pure}.") for pure in PURE)}
    return found


@pytest.mark.parametrize("guard", [misplaced, upward_imports, import_cycle, impurities])
def test_the_package_passes(package, guard):
    assert guard(package) == set()


@pytest.mark.parametrize("module", ["cudafix.helpers", "cudafix.probe", "cudafix.glue.__init__"])
def test_a_loose_module_or_an_unlisted_folder_is_caught(package, module):
    assert module in misplaced(planted(package, module, "x = 1"))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from ..probe import loader", "cudafix.probe.loader"),
        ("from .. import probe", "cudafix.probe"),
        ("def later():\n import cudafix.api.plan", "cudafix.api.plan"),
        ("from cudafix import make_plan", "cudafix.make_plan"),
    ],
)
def test_an_import_across_stages_or_upwards_is_caught(code, name):
    assert upward_imports(planted({}, "cudafix.resolve.target", code)) == {("cudafix.resolve.target", name)}


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("cudafix.model.record", "from cudafix.model.host import Host"),
        ("cudafix.model.record", "try:\n from . import host\nexcept ImportError:\n pass"),
        # Only through the folder's __init__, which loads every consumer.
        ("cudafix.resolve.consumer", "from cudafix.resolve.consumers.empty import nothing"),
    ],
)
def test_a_cycle_is_caught(package, module, code):
    package = planted(package, "cudafix.resolve.consumers.empty", "nothing = None")
    assert module in import_cycle(planted(package, module, code))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from os import environ", "os.environ"),
        ("from os.path import exists as is_there", "os.path.exists"),
        ("import os\nos.environ.get('PATH').split()", "os.environ.get"),
        ("import os.path\nos.listdir('.')", "os.listdir"),
        ("from os import path as p\np.realpath('.')", "os.path.realpath"),
        ("import os as system\ngetattr(system, 'environ')", "os"),
        ("import platform", "platform"),
        ("from ..state import home", "cudafix.state.home"),
        ("open('f').read()", "open"),
    ],
)
def test_an_impure_resolver_is_caught(code, name):
    assert impurities(planted({}, "cudafix.resolve.target", code)) == {("cudafix.resolve.target", name)}
