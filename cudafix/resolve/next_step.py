"""The one thing to do after a plan: the command that cures the most, or else the fix of the first fault."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from cudafix.model.finding import Block
from cudafix.model.fix import APPLY_PIXI, PINS, SOURCE_THE_SCRIPT, VERIFY, Action, ActionKind, Fix, Flags
from cudafix.model.host import Host
from cudafix.model.json_records import to_json
from cudafix.model.plan import Plan
from cudafix.model.project import Adjustments
from cudafix.model.record import record
from cudafix.model.request import Request
from cudafix.model.versions import major
from cudafix.resolve import resolve

Purpose = Literal["cure", "use", "prove", "name-target"]

_VERIFY_AS_IT_STANDS = Fix.command("user", "cudafix", "verify", "--current")
_NAME_THE_TARGET = Fix.command(
    "user", "cudafix", "plan", "--driver", "VERSION", "--gpu", "NAME", drops=("--driver", "--gpu")
)
_APPLY = ("cudafix", "apply")


@record
class NextStep:
    purpose: Purpose
    fix: Fix
    """Its commands carry the run's flags."""
    cures: tuple[Block, ...] = ()
    leaves: tuple[Block, ...] = ()
    """The faults that need a fix of their own."""

    def covers(self, fix: str) -> bool:
        """Whether it does the work of the fix with this text."""
        return any(fault.fix == fix for fault in self.cures)

    def to_json(self) -> dict[str, Any]:
        leaves = list(dict.fromkeys(fault.cause for fault in self.leaves))
        return {"purpose": self.purpose, "fix": self.fix.text, "action": to_json(self.fix.action), "leaves": leaves}


def next_step(host: Host, request: Request, plan: Plan) -> NextStep:
    if faults := [*plan.blocks, *_other_errors(plan)]:
        return cure_for(faults, plan, request.flags, _needed_after_repair(host, request, plan))
    purpose, fix = _when_sound(request, plan)
    return NextStep(purpose, fix.carrying(request.flags))


def _other_errors(plan: Plan) -> list[Block]:
    """The errors that no block's fix is for, each as a block of no consumer."""
    fixes = {block.fix for block in plan.blocks}
    errors = (one for one in plan.findings if one.severity == "error" and one.fix not in fixes)
    return [Block.of(one.id, one.message, one.remedy) for one in errors]


def cure_for(faults: Sequence[Block], plan: Plan, flags: Flags, after_repair: Sequence[Fix] = ()) -> NextStep:
    """The step for these faults. `after_repair` has the installs that they will need once they are repaired."""
    by_script = [fault for fault in faults if _action(fault).kind == "script"]
    # Under a driver that does not work, nothing can be installed or proven.
    is_for_admin = any(block.needs_admin for block in plan.blocks)
    found = None if is_for_admin else _new_environment(faults, plan) or _one_apply(faults, plan, after_repair)
    fix, cured = found or (None, [])
    if fix is None:
        # A block goes first: where its consumer was asked for, there is no script until it is gone.
        fix = min(by_script if by_script and not plan.blocks else faults, key=lambda one: not one.needs_admin).remedy
        cured = [fault for fault in faults if fault.fix == fix.text]
    if fix.action.argv[:2] in (_APPLY, SOURCE_THE_SCRIPT.action.argv):
        cured += by_script
    return NextStep("cure", fix.carrying(flags), tuple(cured), tuple(one for one in faults if one not in cured))


def _when_sound(request: Request, plan: Plan) -> tuple[Purpose, Fix]:
    if not plan.changes:
        return "prove", VERIFY
    is_steered = request.toolkit or request.gcc or request.force_arch or request.adjustments != Adjustments()
    serves_more = request.project or request.libraries or request.slurm or not plan.target.local
    if is_steered or serves_more or any(finding.is_cured_by_script for finding in plan.findings):
        return "use", SOURCE_THE_SCRIPT
    if any(finding.id == "target-unknown" for finding in plan.findings):
        return "name-target", _NAME_THE_TARGET
    return "prove", _VERIFY_AS_IT_STANDS


def _new_environment(faults: Sequence[Block], plan: Plan) -> tuple[Fix, list[Block]] | None:
    """The `apply --pixi --with`, if a fault has no other cure and no broken package would be left behind for it."""
    ways = {
        fault: way for fault in faults for way in (_action(fault), *fault.alternatives) if "--with" in way.own_words
    }
    is_needed = any(way == _action(fault) for fault, way in ways.items())
    if not is_needed or any(_is_repaired(fault, plan) and fault not in ways for fault in faults):
        return None
    # It brings a toolchain too.
    ways |= {fault: _action(fault) for fault in faults if _action(fault).kind == "pixi"}
    return _merged(APPLY_PIXI.action.argv, list(ways.values())).noting("a new Python environment"), list(ways)


def _one_apply(faults: Sequence[Block], plan: Plan, after_repair: Sequence[Fix]) -> tuple[Fix, list[Block]] | None:
    """The `apply` that installs and repairs all that it can for the served Python, and the faults that it cures."""
    installs = [one for one in faults if _action(one).kind == "pixi" and "--with" not in _action(one).own_words]
    repairs = [one for one in faults if _is_repaired(one, plan)]
    if not (installs or repairs):
        return None
    unpinned = [one for one in faults if _action(one).kind == "flag" and _action(one).drops == PINS]
    # What pixi brings anyway, as ninja, is no reason to change the user's packages.
    is_repair = not installs or not all(fault.is_installable for fault in repairs)
    by_pixi = [*(fault.remedy for fault in installs), *(after_repair if is_repair else ())]
    command = (*(APPLY_PIXI.action.argv if by_pixi else _APPLY), *(["--repair"] if is_repair else []))
    fix = _merged(command, [*(way.action for way in by_pixi), *map(_action, unpinned)])
    # A repair may change torch, and with it what there is to install.
    remark = "it asks before it changes a package" if is_repair else by_pixi[0].ways[0].remark
    return fix.noting(remark) if remark else fix, [*installs, *repairs, *unpinned]


def _action(fault: Block) -> Action:
    return fault.remedy.action


def _is_repaired(fault: Block, plan: Plan) -> bool:
    """Whether `apply --repair` carries its fix out: a change of packages, or a rebuild of one that is not editable."""
    action = _action(fault)
    is_rebuild = action.argv[:2] == ("cudafix", "install") and "--editable" not in action.own_words
    return bool(action.changes or (is_rebuild and plan.packages and plan.python and not plan.python.keeper))


def _needed_after_repair(host: Host, request: Request, plan: Plan) -> list[Fix]:
    """The install of a toolchain that fits torch once it is repaired, if something builds and there is none."""
    actions = [_action(fault) for fault in (*plan.blocks, *_other_errors(plan)) if _is_repaired(fault, plan)]
    is_rebuild = any(not action.changes for action in actions)
    if not (is_rebuild or (actions and "torch-ext" in plan.consumers)):
        return []
    torch = plan.python and plan.python.torch
    cudas = [*(action.changes[0].cuda for action in actions if action.changes), torch.cuda if torch else None]
    pin = next((str(major(cuda)) for cuda in cudas if cuda), None)
    blocks = resolve(host, replace(request, consumers=("nvcc",), toolkit=pin)).blocks
    return [block.remedy if "--channel" in _action(block).own_words else APPLY_PIXI for block in blocks]


def _merged(command: Sequence[str], actions: Sequence[Action]) -> Fix:
    """The command with the flags and values that these add to `apply --pixi`, and without the flags that they drop."""
    extras = (action.own_words[len(APPLY_PIXI.action.argv) :] for action in actions)
    pairs = dict.fromkeys(pair for words in extras for pair in zip(words[::2], words[1::2], strict=True))
    drops = tuple(dict.fromkeys(flag for action in actions for flag in action.drops))
    kind: ActionKind = "pixi" if "--pixi" in command else "repair"
    return Fix.command(kind, *command, *chain.from_iterable(pairs), drops=drops)
