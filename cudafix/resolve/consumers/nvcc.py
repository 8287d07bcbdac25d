"""Plain nvcc and CMake builds."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model import variables
from cudafix.model.finding import Finding, Objection, fault
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import short
from cudafix.resolve import in_use
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.rules.arch_flags import arch_flag_faults, nvcc_is_given_archs
from cudafix.resolve.rules.archs import default_archs, parse_cmake_list, visible_archs


class NvccConsumer(Consumer):
    name = "nvcc"
    needs_toolkit = True
    needs_compiler = True
    uses_wheels = False

    def is_installed(self, context: Context) -> bool:
        return True

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if archives := [part for part in toolkit.missing if part.endswith(".a")]:
            yield Objection("completeness", "toolkit-incomplete", f"lacks {', '.join(archives)}, which nvcc links")

    def diagnose(self, context: Context) -> Iterator[Finding]:
        for name in variables.HOME_VARIABLES:
            yield from in_use.home_faults(context, name, "warning")
        on_path = context.nvcc_at(context.which("nvcc"))
        for_cmake = on_path
        if named := context.env.get("CUDACXX"):
            for_cmake = context.nvcc_at(context.cudacxx)
            if context.cudacxx is None:
                yield fault("cuda-home-stale", f"CUDACXX={named} does not exist.")
        if on_path is None and context.host.toolkits:
            yield fault("nvcc-not-on-path", "A toolkit is installed, but no nvcc is on PATH.")
        for nvcc in filter(None, dict.fromkeys((on_path, for_cmake))):
            yield from in_use.nvcc_faults(context, self, nvcc)
        if toolkit := context.toolkit_of(on_path):
            yield from self._bare_nvcc_faults(context, toolkit)
        if toolkit := context.toolkit_of(for_cmake) or context.next_toolkit:
            yield from self._cmake_faults(context, toolkit)

    def _bare_nvcc_faults(self, context: Context, toolkit: Toolkit) -> Iterator[Finding]:
        yield from in_use.compiler_faults(context, [self], toolkit, context.nvcc_host_compiler(toolkit))
        folders = variables.link_folders(context.env, context.host.system.machine)
        if not (toolkit.links_unaided or any(context.host.has(f"{one}/libcudadevrt.a") for one in folders)):
            message = f"The nvcc in {toolkit.root} looks for its libraries in lib64, and they are in lib."
            yield fault("wheel-toolkit-layout", message)
        yield from arch_flag_faults(context, toolkit, must_run=True)
        if not nvcc_is_given_archs(context):
            subject = f"Given no architecture, nvcc {short(toolkit.version)}"
            yield from in_use.arch_faults(context, subject, default_archs(toolkit), toolkit)

    def _cmake_faults(self, context: Context, toolkit: Toolkit) -> Iterator[Finding]:
        if value := context.env.get("CUDAHOSTCXX"):
            yield from in_use.compiler_faults(context, [self], toolkit, (value, "CUDAHOSTCXX"))
        named = variables.compiler_settings(context.env)
        for name in filter(named.__contains__, variables.BUILD_FLAG_VARIABLES):
            yield from in_use.compiler_faults(context, [self], toolkit, (named[name], name))
        for name in filter(context.env.get, ("CC", "CXX")):
            # nvcc does not read these, but many builds hand them to it.
            yield from in_use.compiler_faults(context, [self], toolkit, (context.env[name], name), "warning")
        value = context.env.get("CUDAARCHS")
        if not value or value.upper() == "OFF":
            return
        try:
            archs = visible_archs(context) if value == "native" else parse_cmake_list(value, toolkit)
        except ValueError:
            yield fault("arch-list-malformed", f"CUDAARCHS={value} is not a list like 80;86-real.")
            return
        if archs:
            yield from in_use.arch_faults(context, f"CUDAARCHS={value}", archs, toolkit)
        else:
            yield fault("no-gpu-at-build-time", f"CUDAARCHS={value} needs a visible GPU to build for.")
