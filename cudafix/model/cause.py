"""What explain finds in a log."""

from __future__ import annotations

from typing import Literal

from cudafix.model.fix import Action
from cudafix.model.record import record

Needs = Literal["script", "install", "admin", "you"]


@record
class Cause:
    id: str
    evidence: str
    why: str
    fix: str
    needs: Needs = "script"
    """What the fix takes: only the script, an install, an admin, or a change to your own code or command."""
    facts: tuple[str, ...] = ()
    """What the log's numbers mean, and what the machine says."""
    error: int = 1
    """Which of the log's errors this explains. Causes that share the number are alternatives."""
    action: Action | None = None

    @property
    def is_environment(self) -> bool:
        return not self.id.startswith("not-env-")
