"""cudafix inspect"""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument

from cudafix.api.inspect import inspect_binary
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, show, table
from cudafix.inputs.options import Options
from cudafix.model.binary import Binary, GpuVerdict, Inspection, Judged


@takes_options("python", "driver", "gpus", "hosts")
def inspect(
    options: Options,
    what: Annotated[str, Argument(metavar="PATH|PACKAGE", help="A binary, wheel, folder or installed package.")],
    as_json: Json = False,
) -> int:
    """List the GPU code in a binary or package, and say whether it runs."""
    inspection = inspect_binary(what, options)
    if as_json:
        print_json(inspection.to_json())
    else:
        show(*_lines(inspection, what))
    return inspection.exit_status


def _lines(inspection: Inspection, what: str) -> Iterator[str]:
    target = inspection.target
    gpus = ", ".join(f"sm_{sm}" for sm in target.sms) or "GPU unknown"
    yield f"Target: {gpus}; {target.driver_text}; from {target.origin}"
    for file in inspection.files:
        yield from ("", file.binary.path, *table([*_contents(file.binary), *_verdicts(file)]))
    if not inspection.files:
        yield from ("", f"{what} holds no compiled GPU code. It may compile its kernels when it runs.")


def _contents(binary: Binary) -> Iterator[tuple[str, str]]:
    several = sum(binary.kernel_units.values()) > 1
    for label, kind in (("cubins", "cubin"), ("PTX", "ptx"), ("LTO IR", "lto")):
        names = [
            code.name + (f" (PTX {code.version})" if kind == "ptx" else "") + (f" x{count}" if several else "")
            for code, count in binary.counts(kind).items()
        ]
        if names or (binary.kernel_units and kind != "lto"):
            yield label, ", ".join(names) or "none"
    if binary.empty_cubins:
        yield "ignored", f"{', '.join(binary.empty_cubins)} with no kernel"


def _verdicts(file: Judged) -> Iterator[tuple[str, str]]:
    for outcome in file.outcomes:
        yield _word(outcome), outcome.reason
    for problem in file.problems:
        yield "missing", problem.message
    fixes = [outcome.fix for outcome in file.outcomes] + [problem.fix for problem in file.problems]
    yield from (("fix", fix) for fix in dict.fromkeys(fixes) if fix)


def _word(outcome: GpuVerdict) -> str:
    return (
        f"fails with {outcome.error}"
        if outcome.error
        else "runs after JIT"
        if outcome.verdict == "jit"
        else outcome.verdict
    )
