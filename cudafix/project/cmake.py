"""What a project's CMake files need, and the options and variables that steer them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cudafix.data.builds import build_fact
from cudafix.data.libraries import library_of_cmake_target
from cudafix.model.libraries import Need
from cudafix.model.project import BuildVariable, Mention
from cudafix.project.branches import unconditional
from cudafix.project.flags import without_comments

_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(((?:[^()]|\([^()]*\))*)", re.MULTILINE)
_KINDS = {"elseif": "elif", "endif": "end"}
_OPTION = re.compile(r"""\boption\s*\(\s*(\w+)\s+"[^"]*"\s*(?:OFF|FALSE|NO|0)?\s*\)""", re.IGNORECASE)


def cmake_libraries(texts: Mapping[str, str]) -> Iterator[Need]:
    """The CUDA libraries whose targets are linked whichever options are on."""
    for where, text in texts.items():
        commands = _COMMAND.findall(without_comments(text)) if "::" in text else []
        statements = ((_KINDS.get(name.lower(), name.lower()), arguments) for name, arguments in commands)
        for target in re.findall(r"\w+::\w+", " ".join(unconditional(statements))):
            if library := library_of_cmake_target(target):
                yield Need(library.name, by=where)


def cmake_switches(texts: Mapping[str, str]) -> tuple[Mention, ...]:
    """The options that turn CUDA on and are off by default."""
    options = {name: where for where, text in texts.items() for name in _OPTION.findall(without_comments(text))}
    is_switch = re.compile(build_fact("cmake_switch")).fullmatch
    return tuple(Mention(name, where) for name, where in options.items() if is_switch(name))


def cmake_variables(texts: Mapping[str, str]) -> Iterator[BuildVariable]:
    for where, text in texts.items():
        yield from (BuildVariable(name, where) for name in re.findall(r"\bENV\{(\w+)\}", without_comments(text)))
