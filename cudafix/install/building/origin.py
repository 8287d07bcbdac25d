"""Record where a package came from, as pip would have, in place of the wheel that it was built into."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cudafix.install.building.source import Source
from cudafix.model.installation import Wanted
from cudafix.state import stored
from cudafix.system import child
from cudafix.system.files import read_or_empty, write_atomically

_FILE = "direct_url.json"


def origin_of(wanted: Wanted, source: Source, env: Mapping[str, str]) -> dict[str, Any] | None:
    """The content of direct_url.json; None for a package from an index."""
    if wanted.kind == "requirement":
        return None
    if wanted.kind == "folder":
        return {"url": Path(wanted.text).as_uri(), "dir_info": {"editable": True} if wanted.editable else {}}
    address, below = wanted.origin.partition("#")[0], os.path.relpath(source.project, source.tree)
    if not address.startswith("git+"):
        return {"url": address if "://" in address else Path(wanted.text).as_uri(), "archive_info": {}}
    commit = child.run(["git", "rev-parse", "HEAD"], env, cwd=source.tree).stdout.strip()
    repository = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", address.removeprefix("git+"))
    origin = {"url": repository, "vcs_info": {"vcs": "git", "commit_id": commit}}
    return origin if below == os.curdir else origin | {"subdirectory": below}


def note_origin(metadata: str, origin: Mapping[str, Any] | None) -> None:
    """Write it into a staged dist-info, and into the list of that package's files."""
    listed = f"{os.path.basename(metadata)}/{_FILE}"
    rows = [
        row for row in read_or_empty(f"{metadata}/RECORD", 256 << 20).splitlines() if not row.startswith(f"{listed},")
    ]
    stored.discard(f"{metadata}/{_FILE}")
    if origin:
        text = json.dumps(origin)
        write_atomically(f"{metadata}/{_FILE}", text)
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
        rows.append(f"{listed},sha256={digest},{len(text)}")
    write_atomically(f"{metadata}/RECORD", "".join(f"{row}\n" for row in rows))
