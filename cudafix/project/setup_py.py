"""What a setup.py imports, reads and insists on, from its syntax alone."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import field

from cudafix.data.builds import build_fact
from cudafix.model.project import BuildVariable, TorchPin
from cudafix.model.record import record
from cudafix.project.files import read_build_file
from cudafix.project.pins import torch_pin

_MOST_HELPERS = 20
_READS_A_VARIABLE = re.compile(r"(?:^|\.)(?:getenv|environ\.get)$|env", re.IGNORECASE)
_ASKS_FOR_GPU = re.compile(r"cuda\.(is_available|device_count|get_device_(capability|properties))$")


@record
class Setup:
    texts: dict[str, str] = field(default_factory=dict)
    """setup.py and the project's own modules that it imports, by file."""
    imports_torch: bool = False
    runs_cmake: bool = False
    requirements: tuple[str, ...] = ()
    variables: tuple[BuildVariable, ...] = ()
    exact_cuda: str | None = None
    asks_for_gpu: str | None = None
    torch: TorchPin | None = None


def read_setup(root: str) -> Setup:
    texts, trees = _with_helpers(root)
    imported = {module.partition(".")[0] for tree in trees.values() for module in _imports(tree)}
    strings = (
        node.value
        for node in ast.walk(trees.get("setup.py", ast.Module([], [])))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.match(r"torch *[=<>~]", node.value)
    )
    return Setup(
        texts=texts,
        imports_torch="torch" in imported,
        runs_cmake="skbuild" in imported or any(re.search(r"""["']cmake["' ]""", text) for text in texts.values()),
        requirements=tuple(wheel for module, wheel in build_fact("imports").items() if module in imported),
        variables=tuple(found for where, tree in trees.items() for found in _variables(tree, where)),
        exact_cuda=next((where for where, tree in trees.items() if _insists_on_torchs_cuda(tree)), None),
        asks_for_gpu=next((where for where, tree in trees.items() if _asks_for_gpu(tree)), None),
        torch=torch_pin("\n".join(strings), "setup.py"),
    )


def _with_helpers(root: str) -> tuple[dict[str, str], dict[str, ast.Module]]:
    """The text and the syntax of setup.py and of the modules of the project that it imports."""
    texts: dict[str, str] = {}
    trees: dict[str, ast.Module] = {}
    waiting = ["setup.py"]
    while waiting and len(texts) < _MOST_HELPERS:
        name = waiting.pop(0)
        if name in texts or not os.path.isfile(os.path.join(root, name)):
            continue
        texts[name] = read_build_file(root, name)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                trees[name] = ast.parse(texts[name])
        except (RecursionError, SyntaxError, ValueError):
            # It may be written for a newer Python than ours. Its flags can still be read from its text.
            continue
        waiting += (f"{module.replace('.', '/')}.py" for module in _imports(trees[name]))
    return texts, trees


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def _variables(tree: ast.Module, where: str) -> Iterator[BuildVariable]:
    """Each variable that is read, with its default and with the text that it is compared with."""
    compared = {
        inner: _text(node.comparators[0])
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn)
        for inner in ast.walk(node.left)
    }
    for node in ast.walk(tree):
        match node:
            case ast.Call(function, [ast.Constant(str(name)), *rest]) if _READS_A_VARIABLE.search(
                ast.unparse(function)
            ):
                yield BuildVariable(name, where, _text(rest[0]) if rest else None, compared.get(node))
            case ast.Subscript(table, ast.Constant(str(name)), ast.Load()) if ast.unparse(table).endswith("environ"):
                yield BuildVariable(name, where, None, compared.get(node))


def _text(node: ast.expr) -> str | None:
    """A constant's value, or the first of several, as text."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set) and node.elts:
        return _text(node.elts[0])
    return str(node.value) if isinstance(node, ast.Constant) and node.value is not None else None


def _asks_for_gpu(tree: ast.Module) -> bool:
    return any(isinstance(node, ast.Call) and _ASKS_FOR_GPU.search(ast.unparse(node.func)) for node in ast.walk(tree))


def _insists_on_torchs_cuda(tree: ast.Module) -> bool:
    """Whether a function reads torch's CUDA release, and raises when more than the major differs from another."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        tests = (
            ast.unparse(node.test)
            for node in ast.walk(function)
            if isinstance(node, ast.If) and any(isinstance(statement, ast.Raise) for statement in node.body)
        )
        differs = (test for test in tests if "!=" in test and ("minor" in test or "major" not in test))
        if any(re.search("torch|cuda", test, re.IGNORECASE) for test in differs):
            return "torch.version.cuda" in ast.unparse(function)
    return False
