"""`cudafix explain` as a function: scan a log, then rank its causes by the machine."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from io import BufferedIOBase

from cudafix.data.tables import tables_for
from cudafix.explain import causes_of, scan_stream, scan_text
from cudafix.explain.scanning import Hit
from cudafix.inputs.options import Options
from cudafix.model.cause import Cause
from cudafix.model.errors import InputError
from cudafix.model.finding import Finding
from cudafix.model.host import Host
from cudafix.model.request import Request
from cudafix.state.home import home_folder


def explain_text(text: str, host: Host | None = None, findings: Iterable[Finding] = ()) -> list[Cause]:
    """The causes of the errors in `text`, ranked also by what `plan` finds on `host`, and by `findings`."""
    hits = scan_text(text)
    if not (hits and host):
        return causes_of(hits)
    from cudafix.resolve import resolve

    return causes_of(hits, host, (*findings, *resolve(host, Request(home_folder(os.environ))).findings))


def explain_log(
    log: str | os.PathLike[str] | BufferedIOBase,
    options: Options | None = None,
    *,
    log_only: bool = False,
    env: dict[str, str] | None = None,
) -> list[Cause]:
    """The causes of the errors in a file or binary stream, best first.

    They are ranked by this machine, or by the one snapshot in `options.hosts`, unless `log_only`.
    """
    options = options or Options()
    if log_only and options != Options():
        raise InputError("--log-only ranks by the log alone, so --host, --python and --search cannot apply")
    if len(options.hosts) > 1:
        raise InputError("explain takes one --host: the machine that wrote the log")
    if log_only:
        return causes_of(_scan(log))
    from cudafix.api.plan import plan_in_full
    from cudafix.inputs.snapshot_file import read_snapshot

    snapshot = read_snapshot(os.path.expanduser(options.hosts[0])) if options.hosts else None
    hits = _scan(log)
    if not hits:
        return []
    planned = plan_in_full(replace(options, hosts=()), dict(os.environ) if env is None else env, snapshot)
    return causes_of(hits, planned.host, planned.plan.findings, tables_for(planned.request.settings))


def _scan(log: str | os.PathLike[str] | BufferedIOBase) -> list[Hit]:
    if not isinstance(log, str | os.PathLike):
        return scan_stream(log, "the input")
    path = os.fspath(log)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return scan_stream(file, path)
    except OSError as error:
        hint = "To explain text, pipe it in: echo 'TEXT' | cudafix explain" if " " in path else None
        raise InputError(f"cannot read log {path:.200}: {error.strerror}", hint) from None
