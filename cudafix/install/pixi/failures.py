"""From pixi's long reports to a cause in a line or two."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from cudafix.install.space import MAKE_ROOM
from cudafix.model.errors import CudafixError

Lack = Literal["build", "compiler", "cuda", "package"]

_AGAIN = "then run it again; what was downloaded is kept."
_NETWORK = (
    r"error sending request|Request failed|dns error|tcp connect|timed out|error decoding response|HTTP status"
    # When two environments wait for one download, the second is told no more than this.
    r"|coalesced request failed"
)
# The first that matches decides.
_KINDS = (
    (r"[Qq]uota exceeded", "the disk is full, by your quota of space or of files", f"{MAKE_ROOM}, {_AGAIN}"),
    (
        r"invalid peer certificate|builder error",
        "the channel's certificate is not trusted",
        f"Set SSL_CERT_FILE to your site's CA bundle, {_AGAIN}",
    ),
    (
        _NETWORK,
        "the channel cannot be reached",
        f"Set https_proxy, or give --channel a mirror or a folder that --save-channel filled elsewhere, {_AGAIN}",
    ),
)


class UnsolvableError(CudafixError):
    """The channel has no packages that satisfy the manifest."""

    def __init__(self, reason: str, *, lacks: Lack = "package", absent: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.lacks = lacks
        self.absent = absent
        """The packages of which the channel has no fitting version."""


class NoSpaceError(CudafixError):
    """A file system has run out of space or of inodes; pixi does not say which."""


def failure(doing: str, output: str, environment: str | None = None) -> CudafixError:
    """The error to raise for a failed pixi command, with the cause taken from its output.

    `environment` is ours: another one that does not solve is the user's to correct.
    """
    report = output[max(output.rfind("Error: "), 0) :]
    # pixi wraps at hyphens and slashes too, and draws its causes as a tree.
    flat = re.sub(r"[\s\u00d7\u2500-\u25ff]+", " ", re.sub(r"(?<=[-/])\n[\s\u2502]*", "", report)).strip()
    flat = re.sub(r"(?<=://)[^/@\s]+@|(?<=/t/)[^/\s]+", "", flat).removeprefix("Error: ")
    if unsolved := re.search(r"Cannot solve the request because of: (.*)", flat):
        reason = _shortened(re.sub(r"(?: \| \S+){3,}", " | ...", unsolved[1]))
        whose = re.search(r"environment '([^']*)'", flat)
        if whose is None or environment in (whose[1], None):
            absent = re.findall(
                r"No candidates were found for ([\w.-]*\w)|([\w.-]+) \S+ cannot be installed", unsolved[1]
            )
            return UnsolvableError(reason, lacks=_lack(unsolved[1]), absent=["".join(names) for names in absent])
        return CudafixError(f"cannot {doing}: the manifest's own environment {whose[1]} does not solve: {reason}")
    if "No space left" in flat:
        return NoSpaceError(f"cannot {doing}: the disk is full ({_last_cause(flat)})", f"{MAKE_ROOM}, {_AGAIN}")
    for pattern, cause, hint in _KINDS:
        if re.search(pattern, flat):
            return CudafixError(f"cannot {doing}: {cause} ({_last_cause(flat)})", hint)
    return CudafixError(f"cannot {doing}: {_shortened(flat) or 'pixi failed and gave no reason'}")


def _lack(reason: str) -> Lack:
    """What kind of package pixi's reason names."""
    if re.search(r"\b(gxx|gcc)_", reason):
        return "compiler"
    return "cuda" if "cuda-version" in reason else "package"


def _last_cause(flat: str) -> str:
    where = re.search(r"\w+://[^/\s)]*", flat)
    what = re.search(
        r"(?:[A-Z][a-z]+(?: [a-z]+)*) \(os error \d+\)|dns error|\b[45]\d\d [A-Z][\w ]+|UnknownIssuer", flat
    )
    return ": ".join(match[0] for match in (where, what) if match) or _shortened(flat)


def _shortened(text: str) -> str:
    return text if len(text) <= 240 else f"{text[:120]} ... {text[-115:]}"
