"""Ask a child a question and read its answer: one marked line of JSON, among whatever else it prints."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from cudafix.model.record import record
from cudafix.model.variables import absolute_entries
from cudafix.system import child

MARK = "cudafix-answer:"
# Any Python can run this, however old. It keeps the current folder off the path, and runs no exit handlers.
_FRAME = """import sys
del sys.path[0]
{question}
import json, os
sys.stdout.write("\\n{mark}" + json.dumps(answer) + "\\n")
sys.stdout.flush()
os._exit(0)
"""


@record
class Reply:
    answer: Any
    """None if the child gave none; `result` then says why."""
    result: child.Result


def answer_line(answer: object) -> str:
    """Returns what a child prints to give this answer."""
    return f"\n{MARK}{json.dumps(answer)}"


def answer_in(output: str) -> Any:
    """Returns the answer in a child's output, or None."""
    try:
        return json.loads(output.partition(f"\n{MARK}")[2].partition("\n")[0])
    except ValueError:
        return None


def ask(command: Sequence[str], env: Mapping[str, str], timeout: float | None = None) -> Reply:
    """Runs a command and reads its answer."""
    result = child.run(command, env, timeout)
    return Reply(answer_in(result.stdout), result)


def ask_python(
    python: str, question: str, env: Mapping[str, str], *arguments: str, timeout: float | None = None
) -> Reply:
    """Runs `question`, source code that sets the name `answer`, in another Python."""
    # The child starts in /, so relative entries would mean other folders; pyenv's shims read PYENV_DIR.
    paths = ":".join(absolute_entries(env, "PYTHONPATH"))
    asked = {"PYENV_DIR": _current_folder(), **env, "PYTHONPATH": paths, "PYTHONSAFEPATH": ""}
    return ask([python, "-B", "-c", _FRAME.format(question=question, mark=MARK), *arguments], asked, timeout)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "/"
