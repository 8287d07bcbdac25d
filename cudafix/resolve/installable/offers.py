"""What could be installed from conda-forge, judged by the same rules as what is there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.data import fact
from cudafix.data.libraries import LIBRARIES, headers_of
from cudafix.data.tables import Release
from cudafix.model.fix import APPLY_PIXI, Fix
from cudafix.model.libraries import Library, Listing
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release
from cudafix.resolve.choose.search import Passing, judge_compiler, passing_toolkits, ranked_compilers, reservation
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.toolkit_packages import nvidia_channel

_OLDEST_GCC = 9
_NOWHERE = "/conda-forge"


@record
class Offer:
    """A CUDA release that would serve the target, and the gcc majors that go with it, best first."""

    cuda: str
    gcc_majors: tuple[int, ...]


def offers(context: Context, consumers: Sequence[Consumer], *, any_source: bool = False) -> tuple[Offer, ...]:
    """What would serve these consumers, best first.

    With `any_source`, also the releases with no nvcc on conda-forge.
    """
    if not consumers:
        return ()
    found = (
        Offer(toolkit.version, gcc_majors(context, consumers, toolkit))
        for toolkit, _ in installable_toolkits(context, consumers, any_source=any_source)
    )
    return tuple(offer for offer in found if offer.gcc_majors)


def through_nvidias_channel(offered: Sequence[Offer], drops: tuple[str, ...]) -> Fix | None:
    """The command that installs the first of these that NVIDIA's channel has. It is contacted only when named."""
    for offer in offered:
        if channel := nvidia_channel(offer.cuda):
            words = (*APPLY_PIXI.action.argv, "--channel", channel, "--channel", "conda-forge")
            remark = f"CUDA {offer.cuda} from NVIDIA's channel, and gcc {offer.gcc_majors[0]}"
            return Fix.command("pixi", *words, drops=drops).noting(remark)
    return None


def installable_toolkits(context: Context, consumers: Sequence[Consumer], *, any_source: bool = False) -> list[Passing]:
    """The toolkits that could be installed and would pass, best first, each as our data describes it."""
    first = release("0" if any_source else fact("first_on_conda_forge"))
    rows = (row for row in context.tables.releases if row.has_toolkit and release(row.cuda) >= first)
    return passing_toolkits(_fresh(context), consumers, map(_toolkit, rows))


def gcc_majors(context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None) -> tuple[int, ...]:
    """Those of conda-forge's compilers that go with this toolkit, best first."""
    fresh = _fresh(context)
    row = context.tables.release_of(toolkit.version) if toolkit and toolkit.root.startswith(_NOWHERE) else None
    newest = (row and row.conda_max_gcc) or max(row.max_gcc for row in context.tables.releases)
    compilers = ranked_compilers(fresh, map(_conda_compiler, range(_OLDEST_GCC, newest + 1)))
    compilers.sort(key=lambda one: reservation(fresh, consumers, toolkit, one) is not None)
    return tuple(one.major for one in compilers if judge_compiler(fresh, consumers, toolkit, one) is None)


def _fresh(context: Context) -> Context:
    """The context for judging what is not installed yet: it has no past, and no patch level for a pin to match."""
    request = context.request
    toolkit, gcc = _cut(request.toolkit, 2), _cut(request.gcc, 1)
    request = replace(request, toolkit=toolkit, gcc=gcc, outcomes=(), prefer=None)
    return replace(context, request=request, judges_offers=True)


def _cut(pin: str | None, numbers: int) -> str | None:
    return ".".join(pin.split(".")[:numbers]) if pin and not pin.startswith("/") else pin


def _toolkit(row: Release) -> Toolkit:
    nvrtc = f"libnvrtc.so.{major(row.cuda)}"
    return Toolkit(
        root=f"{_NOWHERE}/cuda-{row.cuda}",
        version=row.cuda,
        includes=(Listing("", headers_of(LIBRARIES)),),
        libraries=(Listing("", (nvrtc,), {nvrtc: row.cuda}),),
        libnvvm=Listing("", ("libnvvm.so",)),
        gpu_codes=row.codes,
        standards=tuple(range(11, row.max_standard + 1, 3)),
        max_gcc=row.max_gcc,
        max_clang=row.max_clang,
        # Its headers cannot be read yet, so assume the clashes that its major is known for.
        throwing_math=("cospi", "rsqrt") if major(row.cuda) < 13 else ("rsqrt",),
    )


def _conda_compiler(number: int) -> Compiler:
    path = f"{_NOWHERE}/gcc-{number}"
    newest_runtime = Library(f"{path}/libstdc++.so.6", "6.0.99")
    return Compiler(str(number), path, path, origin="conda", own_sysroot=True, libstdcxx=newest_runtime)
