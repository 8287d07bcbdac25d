"""The torch that a project pins, in the spellings of pip, conda and pixi."""

from __future__ import annotations

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cudafix.model.project import TorchPin
from cudafix.project.flags import without_comments

_TORCH = re.compile(
    r"^[\s\-\"']*(?:[\w-]+::)?(?:torch|pytorch|pytorch-gpu)(?:\[\w+\])?[ \t]*"
    r"(?P<versions>[=<>~!\d][^;\"'\n\\]*)?(?![\w-])",
    re.MULTILINE | re.IGNORECASE,
)
_CUDA = re.compile(
    r"(?:\+|/whl/(?:nightly/)?)cu(\d\d)(\d)\b"
    r"|(?:pytorch-cuda|cudatoolkit|cuda-version|cuda-toolkit)[ \t]*=*[ \t]*(\d\d)\.(\d)|_cuda(\d\d)\.?(\d)"
)


def torch_pin(text: str, where: str) -> TorchPin | None:
    """The pin in a text that has one requirement on each line; None if it does not name torch."""
    text = without_comments(text)
    found = list(_TORCH.finditer(text))
    if not found:
        return None
    cuda = _CUDA.search(text)
    versions = next(filter(None, (_specifier(match["versions"] or "") for match in found)), "")
    return TorchPin(where, versions, ".".join(filter(None, cuda.groups())) if cuda else None)


def _specifier(text: str) -> str:
    """The versions as pip spells them; empty if they cannot be read."""
    text = re.sub(r"\+\w+", "", text.partition(" --")[0]).strip()
    if conda := re.match(r"=?[ \t]*(\d+(?:\.\d+)*)", text):
        return f"=={conda[1]}.*"
    try:
        return str(SpecifierSet(re.sub(r"(?<=\d)=.*", "", text)))
    except InvalidSpecifier:
        return ""
