"""The ptxas that this Triton, this driver and these GPUs all accept."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.data.triton import TritonTraits
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.plan import Pick
from cudafix.model.record import record
from cudafix.model.toolchain import BY_VARIABLE, Ptxas
from cudafix.model.versions import release, short, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules.python_parts import wheel_name
from cudafix.resolve.rules.served_python import pip_install
from cudafix.resolve.rules.toolchain import driver_shortfall
from cudafix.resolve.script.draft import Draft


@record
class _Slot:
    """One of Triton's two ptxas programs, and the GPUs that it compiles for."""

    program: str
    variable: str | None
    sms: tuple[int, ...]


def _slots(context: Context, traits: TritonTraits) -> list[_Slot]:
    """The slots that the target's GPUs use."""
    if not any(ptxas.is_tritons for ptxas in context.host.ptxas):
        # A vendor's or conda's build is patched to find a ptxas its own way, and to take that one.
        return []
    sms, second_from = context.target.sms, traits.second_from
    newer = tuple(sm for sm in sms if second_from and sm >= second_from)
    slots = [
        _Slot("ptxas", "TRITON_PTXAS_PATH", tuple(sm for sm in sms if sm not in newer)),
        _Slot("ptxas-blackwell", traits.second_variable, newer),
    ]
    return [slot for slot in slots if slot.sms] or slots[:1]


def _bundled(context: Context, slot: _Slot) -> Ptxas | None:
    own = (ptxas for ptxas in context.host.ptxas if ptxas.is_tritons)
    return next((ptxas for ptxas in own if os.path.basename(ptxas.path) == slot.program), None)


def _named(context: Context, slot: _Slot) -> Ptxas | None:
    """The ptxas that the slot's variable names. If it names none, Triton falls back on its own without a word."""
    path = context.env.get(slot.variable) if slot.variable else None
    return next((ptxas for ptxas in context.host.ptxas if ptxas.path == path), None)


def _objection(context: Context, traits: TritonTraits, slot: _Slot, ptxas: Ptxas) -> Objection | None:
    found = release(ptxas.version)
    in_range = release(traits.ptxas_from) <= found <= release(traits.ptxas_to or ptxas.version)
    if not ptxas.is_tritons and not in_range:
        accepted = f"{traits.ptxas_from} to {traits.ptxas_to}" if traits.ptxas_to else f"{traits.ptxas_from} or newer"
        return Objection("triton-ptxas", "triton-ptxas-unusable", f"is outside what this Triton takes, {accepted}")
    if shortfall := driver_shortfall(context, ptxas.version):
        return Objection("driver", "bundled-ptxas-too-new-for-driver", shortfall)
    for sm in slot.sms:
        code = f"{sm}a" if traits.specific_from and sm >= traits.specific_from else str(sm)
        if ptxas.gpu_codes and code not in ptxas.gpu_codes:
            return Objection("gpu-architecture", "bundled-ptxas-too-old-for-gpu", f"does not know sm_{code}")
    return None


def _choose(context: Context, traits: TritonTraits, slot: _Slot) -> tuple[Ptxas, str] | None:
    """The ptxas for a slot, and why; None if none fits."""
    bundled = _bundled(context, slot)
    candidates = [(_named(context, slot), f"in use now, by {slot.variable}"), (bundled, "Triton's own")]
    against = bundled and _objection(context, traits, slot, bundled)
    reason = f"Triton's own {against.reason}" if against else "Triton has none of its own"
    others = sorted(context.host.ptxas, key=lambda ptxas: (version(ptxas.version), ptxas.path), reverse=True)
    candidates += ((ptxas, reason) for ptxas in others if slot.variable and ptxas.found_by != BY_VARIABLE)
    return next(((one, why) for one, why in candidates if one and not _objection(context, traits, slot, one)), None)


def obstacles(context: Context, traits: TritonTraits) -> Iterator[Block]:
    for slot in _slots(context, traits):
        if _choose(context, traits, slot) is None:
            bundled = _bundled(context, slot)
            against = bundled and _objection(context, traits, slot, bundled)
            proof = (f"Its own is {short(bundled.version)}, which {against.reason}.",) if bundled and against else ()
            cause = against.cause if against else "triton-ptxas-unusable"
            headline = "no ptxas suits this Triton, driver and GPU together"
            yield Block.of(cause, headline, _fix(context, traits, slot), proof)


def _fix(context: Context, traits: TritonTraits, slot: _Slot) -> Fix:
    for row in context.tables.newest_toolkits:
        imagined = Ptxas("", row.cuda, row.codes)
        if slot.variable and not _objection(context, traits, slot, imagined):
            return pip_install(context, f"{wheel_name('cuda-nvcc', row.cuda)}=={row.cuda}.*")
    return whole_environment("triton").noting("another Triton release")


def picks(context: Context, traits: TritonTraits) -> Iterator[Pick]:
    for ptxas, reason in filter(None, (_choose(context, traits, slot) for slot in _slots(context, traits))):
        yield Pick("ptxas", f"{short(ptxas.version)}  {ptxas.path}", reason)


def configure(context: Context, traits: TritonTraits, draft: Draft) -> None:
    why = "uses its second ptxas for these GPUs" if _slots(context, traits) else "was packaged to find its own ptxas"
    draft.leave(f"this Triton {why}", "TRITON_PTXAS_PATH")
    for slot in _slots(context, traits):
        if slot.variable and (chosen := _choose(context, traits, slot)):
            ptxas, reason = chosen
            draft.left_unset.pop(slot.variable, None)
            draft.assign(f"ptxas {short(ptxas.version)} for Triton: {reason}", **{slot.variable: ptxas.path})


def faults(context: Context, traits: TritonTraits) -> Iterator[Finding]:
    for slot in _slots(context, traits):
        named = _named(context, slot)
        used = named or _bundled(context, slot)
        if used is None:
            yield fault("triton-ptxas-unusable", "Triton has no ptxas of its own, and no variable names one.")
        elif against := _objection(context, traits, slot, used):
            subject = f"{slot.variable} names" if named else "Triton's own is"
            cause = "triton-ptxas-unusable" if named else against.cause
            yield fault(cause, f"{subject} ptxas {short(used.version)}, which {against.reason}.")
        elif slot.variable and context.env.get(slot.variable) and not named:
            yield fault("triton-ptxas-unusable", f"{slot.variable} names no ptxas, so Triton uses its own.", "note")
