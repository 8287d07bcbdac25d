"""The command line: it parses, calls and prints, and decides nothing."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from cudafix import __version__
from cudafix.cli.output import print_json, tell
from cudafix.model.errors import EXIT_FAILED, EXIT_USAGE, CudafixError
from cudafix.model.json_records import SCHEMA
from cudafix.system.templates import template_path

# Each is the function of that name in the module of that name.
_COMMANDS = ("plan", "emit", "verify", "apply", "install", "run", "probe", "explain", "inspect", "example", "clean")


class _OwnHelp:
    def get_help(self, context: object) -> str:
        from cudafix.cli.help import help_text

        return help_text(self, context)


class _Command(_OwnHelp, TyperCommand):
    pass


class _Group(_OwnHelp, TyperGroup):
    pass


def _app(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that is called for, as loading the others costs time."""
    app = typer.Typer(
        cls=_Group,
        help="Turn a broken CUDA environment into a working one with no root, and prove it.",
        context_settings={"help_option_names": ["-h", "--help"]},
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_root)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        command = getattr(import_module(f"cudafix.cli.{name}"), name)
        app.command(cls=_Command, context_settings={"allow_interspersed_args": name != "run"})(command)
    return app


def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"cudafix {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape" if stream.encoding == "utf-8" else "backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    return _run(sys.argv[1:])


def _stop(number: int, frame: object) -> NoReturn:
    """Unwind, so that children are ended and half-made files removed."""
    raise SystemExit(128 + number)


def _run(arguments: Sequence[str]) -> int:
    """The one place where an exception becomes an error line, a hint and an exit status."""
    try:
        status = _app(arguments)(arguments, prog_name="cudafix", standalone_mode=False)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except CudafixError as error:
        return _fail(arguments, error.message, error.hint, error.exit_status)
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        named = [name for name in arguments[:1] if name in _COMMANDS]
        return _fail(arguments, message, " ".join(["See: cudafix", *named, "--help"]), EXIT_USAGE)
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code > 128:
            return _fail(arguments, "interrupted", None, stop.code)
        raise
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("CUDAFIX_DEBUG"):
            raise
        if isinstance(error, OSError):
            return _fail(arguments, str(error), None, EXIT_FAILED)
        hint = "This is a bug in cudafix. CUDAFIX_DEBUG=1 shows where."
        return _fail(arguments, f"{type(error).__name__}: {error}", hint, EXIT_FAILED)


def _fail(arguments: Sequence[str], message: str, hint: str | None, status: int) -> int:
    tell(f"cudafix: error: {message}", *filter(None, [hint]))
    ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # `source $(cudafix emit)` must get a path even now, and that one makes it fail cleanly.
    script = {"script": template_path("shell/failed")} if ours[:1] == ["emit"] else {}
    with contextlib.suppress(OSError):
        if "--json" in ours and ours[0] != "run":
            print_json({"schema": SCHEMA, "error": message, "hint": hint, **script})
        elif script:
            print(script["script"])
    return status
