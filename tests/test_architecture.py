"""Imports run one way, and the resolver touches nothing."""

import ast

import pytest

from support.real import PROJECT

PACKAGE = PROJECT / "cudafix"
STAGES = ("probe", "resolve", "emit", "install", "scheduler", "verify", "explain")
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
IMPURE = {"subprocess", "shutil", "pathlib", "glob", "sys", "socket", "tempfile", "time", "random", "ctypes"}
PURE_PATH_FUNCTIONS = {"basename", "dirname", "isabs", "join", "normpath"}


def trees(part):
    files = (PACKAGE / part).rglob("*.py") if (PACKAGE / part).is_dir() else [PACKAGE / f"{part}.py"]
    return [ast.parse(file.read_text()) for file in files]


def imports(part):
    for node in (node for tree in trees(part) for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


PARTS = sorted(path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists())


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_from_below(part):
    used = {name.split(".")[1] for name in imports(part) if name.startswith("cudafix.")} - {part, "__version__"}
    assert {other for other in used if LEVELS[other] >= LEVELS[part]} == set()


def test_the_resolver_is_pure():
    used = set(imports("resolve"))
    assert {
        name for name in used if name.split(".")[0] in IMPURE or name.startswith(("cudafix.system", "cudafix.state"))
    } == set()
    nodes = [node for tree in trees("resolve") for node in ast.walk(tree)]
    reached = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute | ast.Name)}
    allowed = {"os.path", *(f"os.path.{name}" for name in PURE_PATH_FUNCTIONS)}
    assert {name for name in reached if name == "open" or (name.startswith("os.") and "(" not in name)} <= allowed
