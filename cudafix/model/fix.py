"""A fix as a record: its kind, the command that carries it out, and its text."""

from __future__ import annotations

import re
import shlex
from dataclasses import field, replace
from typing import Literal

from cudafix.model.change import Change
from cudafix.model.json_records import UNLISTED
from cudafix.model.record import record

ActionKind = Literal["script", "pixi", "repair", "install", "flag", "admin", "user"]
Flags = dict[str, tuple[str, ...]]
"""The words that a run's planning flags were given as, by flag."""

PINS = ("--toolkit", "--gcc")


@record
class Action:
    """Who can carry a fix out, and by which command. With no command, only the fix's text says how."""

    kind: ActionKind
    argv: tuple[str, ...] = ()
    drops: tuple[str, ...] = field(default=(), metadata=UNLISTED)
    """The run's flags that would defeat this command."""
    carried: int = field(default=0, metadata=UNLISTED)
    """How many of the last words are the run's flags, which the fix's text leaves out."""
    changes: tuple[Change, ...] = field(default=(), metadata=UNLISTED)
    """Of a repair: the change that `argv` makes, then those that `apply --repair` tries if that cannot be had."""

    @property
    def own_words(self) -> tuple[str, ...]:
        return self.argv[: len(self.argv) - self.carried]

    def spellings(self) -> dict[str, str]:
        """Each way in which a fix's text may give the command, with the whole line to paste in its place."""
        own, full = shlex.join(self.own_words), shlex.join(self.argv)
        if self.own_words[:2] == ("sh", "-c"):
            return {self.argv[2]: self.argv[2]}
        if self.own_words[:2] == ("cudafix", "emit"):
            return dict.fromkeys((f'source "$({own})"', own), f'source "$({full})"')
        return {own: full} if own else {}

    def carrying(self, flags: Flags) -> Action:
        """The action with a run's flags, so that a cudafix command serves the same Python and target."""
        own = self.own_words
        if own[:1] != ("cudafix",):
            return self
        words = [word for flag, given in flags.items() if flag not in self.drops for word in given]
        return replace(self, argv=(*own, *words), carried=len(words))


@record
class Way:
    """One of the ways that a fix offers: the words that lead to its command, and a remark on it. Any may be empty."""

    lead: str
    command: str = ""
    remark: str = ""


@record
class Fix:
    text: str
    action: Action
    alternatives: tuple[Action, ...] = ()
    """The other commands that the text offers."""

    @classmethod
    def command(cls, kind: ActionKind, *argv: str, drops: tuple[str, ...] = ()) -> Fix:
        """A fix whose whole text is its command."""
        return cls(shlex.join(argv), Action(kind, argv, drops))

    @classmethod
    def by_user(cls, text: str) -> Fix:
        return cls(text, Action("user"))

    @classmethod
    def by_admin(cls, text: str) -> Fix:
        return cls(text, Action("admin"))

    @property
    def ways(self) -> list[Way]:
        """The text taken apart at its commands, each of which is given in full."""
        lines = {own: full for action in (self.action, *self.alternatives) for own, full in action.spellings().items()}
        commands = "|".join(map(re.escape, sorted(lines, key=len, reverse=True))) or "(?!)"
        # A way with no command ends at the four spaces of a remark or an "or", or at the sentence that has the next.
        no_command = rf"(?<=\S)(?= {{4}}(?:or\b|\()|\. [^.]*: (?:{commands}))|$"
        remarked = r"(?: {4}\((.*?)\)(?= {4}|[,.] |$))?"
        found = re.findall(rf"(?!$)(.*?)(?:({commands})|{no_command}){remarked}", self.text, re.DOTALL)
        parts = [(lead.lstrip(",.; ").rstrip(",: "), *rest) for lead, *rest in found]
        ways = [Way(lead, lines.get(command, ""), remark) for lead, command, remark in parts if lead or command]
        if self.action.kind == "flag" and ways and not ways[0].command:
            ways[0] = replace(ways[0], command=next(iter(self.action.spellings().values()), ""))
        return ways or [Way(self.text)]

    def carrying(self, flags: Flags) -> Fix:
        alternatives = tuple(action.carrying(flags) for action in self.alternatives)
        return Fix(self.text, self.action.carrying(flags), alternatives)

    def worded(self, before: str = "", after: str = "") -> Fix:
        return replace(self, text=before + self.text + after)

    def noting(self, remark: str) -> Fix:
        return self.worded(after=f"    ({remark})")

    def or_else(self, joint: str, other: Fix) -> Fix:
        """This fix, with another offered after the words of `joint`."""
        return Fix(self.text + joint + other.text, self.action, (*self.alternatives, other.action, *other.alternatives))


SOURCE_THE_SCRIPT = Fix('source "$(cudafix emit)"', Action("script", ("cudafix", "emit")))
FORCE_ARCH = Action("flag", ("cudafix", "emit", "--force-arch"), drops=("--force-arch",))
VERIFY = Fix.command("user", "cudafix", "verify")
APPLY_REPAIR = Fix.command("repair", "cudafix", "apply", "--repair")
# What there is to install is worked out with no pin.
APPLY_PIXI = Fix.command("pixi", "cudafix", "apply", "--pixi", drops=PINS)


def whole_environment(framework: str) -> Fix:
    """The fix that installs a new Python with this framework."""
    return Fix.command("pixi", "cudafix", "apply", "--pixi", "--with", framework, drops=(*PINS, "--python", "--for"))


def pasteable(text: str, *actions: Action | None) -> str:
    """A fix's text with each of its commands in full, as the action has it."""
    in_full = {shlex.join(action.own_words): shlex.join(action.argv) for action in actions if action and action.carried}
    # In one pass and longest first, as one command may begin another.
    spellings = "|".join(map(re.escape, sorted(in_full, key=len, reverse=True)))
    return re.sub(spellings, lambda found: in_full[found[0]], text) if in_full else text
