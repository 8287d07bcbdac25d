"""Print what the cudafix on this interpreter's path offers to programs, as a JSON list of facts.

It runs under an old release and under today's code alike. The arguments are snapshots to plan from.
"""

import dataclasses
import inspect
import json
import sys

import typer

import cudafix
from cudafix.cli import _app


def parameters(name, function):
    """Each parameter's name, default and position, and which ones a call must give."""
    found = inspect.signature(function).parameters.values()
    for position, parameter in enumerate(found):
        yield f"{name} takes {parameter.name}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} at {position}"
        if parameter.default is parameter.empty:
            yield f"needs: {name} {parameter.name}"
        elif isinstance(parameter.default, str | int | tuple):
            yield f"{name} defaults {parameter.name} to {parameter.default!r}"


def exports():
    for name in cudafix.__all__:
        thing = getattr(cudafix, name)
        yield f"exports {name}"
        yield from parameters(name, thing)
        if inspect.isclass(thing):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__ if base.__name__ in cudafix.__all__)
            yield from (f"{name} has {member}" for member in dir(thing) if not member.startswith("_"))
        if dataclasses.is_dataclass(thing):
            yield from (f"{name} has {field.name}" for field in dataclasses.fields(thing))


def flags():
    for name, command in typer.main.get_command(_app([])).commands.items():
        yield f"exports the command {name}"
        for parameter in command.params:
            takes = "nothing" if getattr(parameter, "is_flag", False) else "a value"
            for flag in parameter.opts if parameter.param_type_name == "option" else ["an argument"]:
                yield f"the command {name} takes {flag} with {takes}"
                if parameter.multiple:
                    yield f"the command {name} repeats {flag}"
                if parameter.required:
                    yield f"needs: the command {name} {flag}"


def attributes(path, value):
    """The fields of the records that a program reaches from an exported one."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from attributes(f"{path}[]", item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield f"{path}.{field.name}"
            yield from attributes(f"{path}.{field.name}", getattr(value, field.name))


def records(snapshots):
    for host in map(cudafix.read_snapshot, snapshots):
        yield from attributes("Host", host)
        yield from attributes("Plan", cudafix.make_plan(cudafix.Options(), host=host))


if __name__ == "__main__":
    print(json.dumps(sorted({*exports(), *flags(), *records(sys.argv[1:])})))
