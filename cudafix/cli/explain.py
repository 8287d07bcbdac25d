"""cudafix explain"""

import sys
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import groupby
from typing import Annotated, cast

from typer import Argument, Option

from cudafix.api.explain import explain_log
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, show, tell
from cudafix.inputs.options import Options
from cudafix.model.cause import Cause
from cudafix.model.errors import InputError
from cudafix.model.json_records import SCHEMA, to_json

_NEEDS = {
    "script": "only the script",
    "install": "an install, no root",
    "admin": "an admin",
    "you": "a change of yours",
}
_NO_MATCH = (
    "No known cause matches this log.",
    "Give the whole of it, with stderr (2>&1). To check the environment itself: cudafix verify --current",
)


@takes_options("python", "search", "hosts")
def explain(
    options: Options,
    log: Annotated[str, Argument(metavar="[LOG]", help="A log file; without it, or with -, stdin.")] = "-",
    log_only: Annotated[bool, Option("--log-only", help="Rank by the log alone, not by this machine.")] = False,
    as_json: Json = False,
) -> int:
    """Name the causes of an error message, best first, with their fixes."""
    causes = explain_log(_stdin() if log == "-" else log, options, log_only=log_only)
    if as_json:
        rows = [to_json(cause) | {"environment": cause.is_environment} for cause in causes]
        print_json({"schema": SCHEMA, "causes": rows})
    else:
        show(*(_lines(causes) if causes else _NO_MATCH))
    return 0


def _stdin() -> BufferedIOBase:
    if sys.stdin is None:
        raise InputError("there is no log to read: stdin is closed", "Name a file: cudafix explain LOG")
    if sys.stdin.isatty():
        tell("Paste the error, then press Ctrl-D on an empty line.")
    return cast(BufferedIOBase, sys.stdin.buffer)


def _lines(causes: Sequence[Cause]) -> Iterator[str]:
    for error, alternatives in groupby(causes, lambda cause: cause.error):
        if causes[-1].error > 1:
            yield from [""] * (error > 1) + [f"Error {error} of {causes[-1].error}", ""]
        evidence = None
        for place, cause in enumerate(alternatives, 1):
            yield from [""] * (place > 1)
            yield f"{place}. {cause.id}" + ("" if cause.is_environment else "  (not the environment)")
            if cause.evidence != evidence:
                yield f"   log:   {cause.evidence}"
            evidence = cause.evidence
            yield f"   why:   {cause.why}"
            yield from (f"          {fact}" for fact in cause.facts)
            yield f"   fix:   {cause.fix}"
            yield f"   needs: {_NEEDS[cause.needs]}"
