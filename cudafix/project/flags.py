"""The compiler flags that build files spell out, in whichever language they are written."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cudafix.data.libraries import library_of_file
from cudafix.model.arch import Arch
from cudafix.model.libraries import Need
from cudafix.model.project import Mention

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.MULTILINE)
_NVCC_ARCH = re.compile(
    r"(?:code=[\[\"'\\]*|(?:-arch|--gpu-architecture)[=\s\"',]+)((?:(?:sm|compute)_\d{2,3}[af]?,?)+)"
)
# An assignment, which overrides the user's value, as opposed to a default.
_TORCH_LIST = re.compile(r"""TORCH_CUDA_ARCH_LIST["']?\]?\s*[= ]\s*["']([\d.;+ PTXaf]+)["']""")
_CMAKE_LIST = re.compile(
    r"""CUDA_ARCHITECTURES[=\s]+["']?((?:\d{2,3}[af]?(?:-real|-virtual)?\b[;\s]*)+)|^SMS\s*[:?]?=\s*([\d ]+)$""",
    re.MULTILINE,
)
_STANDARD = re.compile(r"-std[= ](?:c|gnu)\+\+(\d\d|1z|2a|(?=[{%$\"']))|(?:CXX|CUDA)_STANDARD[=\s]+(\d\d)\b")
_OLD_NAMES = {"1z": "17", "2a": "20"}
_LINKED = re.compile(r"libraries[\"']?\s*[=:]\s*\[([^\]]*)\]|(?<![\w-])-l(\w+)")


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def hard_coded_archs(texts: Mapping[str, str]) -> tuple[Mention, ...]:
    """Each architecture that these files name for the compiler, with the first file that does."""
    found: dict[str, Mention] = {}
    for where, text in texts.items():
        for arch in _archs(without_comments(text)):
            for kind in (kind for kind, is_built in (("sm", arch.cubin), ("compute", arch.ptx)) if is_built):
                found.setdefault(f"{kind}_{arch.code}", Mention(f"{kind}_{arch.code}", where))
    return tuple(found.values())


def _archs(text: str) -> Iterator[Arch]:
    for names in _NVCC_ARCH.findall(text):
        yield from map(Arch.parse, re.findall(r"\w+_\d+[af]?", names))
    # A bare -arch=sm_NN also embeds that architecture's PTX.
    yield from (Arch.parse(f"compute_{code}") for code in re.findall(r"-arch[=\s\"',]+sm_(\d{2,3}[af]?)\b", text))
    for items in _TORCH_LIST.findall(text):
        yield from map(Arch.parse, re.findall(r"(?<![\d.])\d{1,2}\.\d[af]?(?:\+PTX)?", items))
    for items in map("".join, _CMAKE_LIST.findall(text)):
        for code, kind in re.findall(r"\b(\d{2,3}[af]?)\b(?:-(real|virtual))?", items):
            arch = Arch.parse(code)
            yield Arch(arch.sm, arch.suffix, cubin=kind != "virtual", ptx=kind != "real")


def hard_coded_standards(texts: Mapping[str, str]) -> tuple[Mention, ...]:
    """Each C++ standard that these files pass, with the first file that does."""
    found: dict[str, Mention] = {}
    for where, text in texts.items():
        for number in map("".join, _STANDARD.findall(without_comments(text))):
            found.setdefault(number, Mention(_OLD_NAMES.get(number, number), where))
    return tuple(found.values())


def linked_libraries(texts: Mapping[str, str]) -> Iterator[Need]:
    """The CUDA libraries in these files' -l flags and `libraries` lists."""
    for where, text in texts.items():
        for name in re.findall(r"\w+", " ".join(map(" ".join, _LINKED.findall(without_comments(text))))):
            if library := library_of_file(f"lib{name}"):
                yield Need(library.name, by=where)


def names_cuda_compiler(text: str) -> bool:
    """Whether a build file sets out to compile CUDA."""
    pattern = r"CUDAExtension|\bnvcc\b|\bNVCC\b|(?i:enable_language|project)\s*\([^)]*\bCUDA\b|(?i:cuda_add_)"
    return bool(re.search(pattern, without_comments(text)))
