"""Entries of LD_PRELOAD that take the place of a library, in every program and whatever its RPATH."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.finding import Finding, fault
from cudafix.model.libraries import Library, Preload
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler
from cudafix.resolve.context import Context
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.library_path import LIBCUDA, describe_driver, is_wrong_driver, shadowing, wheel_library


@record
class WrongPreload:
    preload: Preload
    finding: Finding
    better: Library | None
    """The copy to preload in its place. A driver needs none."""


def wrong_preloads(context: Context, compiler: Compiler | None, *, wheels_matter: bool) -> Iterator[WrongPreload]:
    for preload in context.host.loader.preloaded(context.env):
        subject, library = f"LD_PRELOAD has {preload.entry}", preload.library
        driver = context.host.driver.library_at(library.path) if preload.soname == LIBCUDA else None
        if driver and is_wrong_driver(context, driver):
            cause, what = describe_driver(context, driver)
            yield WrongPreload(preload, fault(cause, f"{subject}, {what}."), None)
        elif wheels_matter and (verdict := shadowing(context, preload.soname, library.version)):
            cause, _, what = verdict
            yield WrongPreload(preload, fault(cause, f"{subject}, {what}."), wheel_library(context, preload.soname))
        elif preload.soname == libstdcxx.NAME and compiler and libstdcxx.falls_short(library, compiler):
            message = f"{subject}: what {compiler.label} builds {libstdcxx.shortfall(library, compiler)}."
            yield WrongPreload(preload, fault("libstdcxx-too-old", message), compiler.libstdcxx)
