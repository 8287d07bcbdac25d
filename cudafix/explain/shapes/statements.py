"""Read a program's own sentence that something is absent or unfit, and look its subject up in the table of names."""

from __future__ import annotations

import re

from cudafix.data import load
from cudafix.data.libraries import library_of_file
from cudafix.explain.shapes.names import Reading, is_compiled, key_for

_ERROR = re.compile(
    r"\w(?:Error|Exception):|\b(?:ERROR|CRITICAL|FATAL|Exception:|CMake Error)|^\W*(?i:(?:fatal )?error[:\]]|what\(\))"
)
_MAIN_PART = re.compile(r"CUDA (?:extension|kernel|op\b)|\.(?:so|pyd|_C)\b")
_AS_REMARK = {
    "no-nvcc": "toolkit-passed-over",
    "no-cuda-home": "toolkit-passed-over",
    "no-compiler": "compiler-passed-over",
}
# The end of a subject: that of its clause, or a word that brings in another thing.
_BREAK = r"[.,:;!](?:\s|$)|\s-\s|(?<!\.)\b(?:because|but|so|due|if|in|at|when|while)\b"
_SUBJECT_AFTER = re.compile(
    r"(?i)(?:could ?n[o']t|can ?n[o']t|can't|failed to|unable to|error|please) (?:re)?"
    r"(find|locate|discover|(?:auto-)?detect|load|import|build|compile)(?:ing)?\W+(.+)"
)
_SUBJECT_BEFORE = re.compile(
    r"(?i)(.+?)\s(?:not (?:been |be )?|cannot be |is (?=None|missing))"
    r"(found|set|defined|detected|installed|available|built|compiled|loaded|imported|none|missing"
    r"|supported|enabled|implemented)\b"
    r"|(.+?)\s(?:is|are) (?:needed|required) to be (installed)"
)


def absent_thing(line: str) -> Reading | None:
    for subject, verb in _statements(line):
        reading = _reading_of(subject, verb)
        if reading is None:
            continue
        if _ERROR.search(line):
            return reading
        # Healthy runs pass over optional parts all the time; a package's CUDA code is worth a word.
        if reading[0] == "compiled-part-missing" and _MAIN_PART.search(line):
            return "compiled-part-passed-over", {}
        if reading[0] in _AS_REMARK and re.search(r"(?i)warning\b", line):
            return _AS_REMARK[reading[0]], {}
    return None


def _statements(line: str) -> list[tuple[str, str]]:
    """Each subject that the line calls absent, with the verb that says how."""
    statements = []
    for clause in re.split(_BREAK, line):
        if found := _SUBJECT_AFTER.search(clause):
            statements.append((found[2], found[1].lower()))
        elif found := _SUBJECT_BEFORE.search(clause):
            statements.append((found[1] or found[3], (found[2] or found[4]).lower()))
    return statements


def _reading_of(subject: str, verb: str) -> Reading | None:
    names = load("explain/names")
    # The folders of a path say nothing of what its file is.
    subject = re.sub(r"\S*[\\/]|\s(?:is|was|are|were|has|could)$", "", subject).strip(" '\"`")
    module = re.sub(r"^(?:the|any|from) ", "", subject).partition(" ")[0].strip("'\"`")
    file = re.search(r"\blib[\w-]+(?=\.so\b)", subject)
    if file and verb in ("load", "loaded", "find", "found") and (library := library_of_file(file[0])):
        return "no-libcuda" if library.ships_with == "driver" else "library-outside-the-table", {}
    is_module = verb in ("load", "import") or (verb == "available" and module.endswith("_cuda"))
    if is_module and ".so." not in module and any(map(is_compiled, module.split("."))):
        return "compiled-part-missing", {}
    signature = key_for(subject, names["subject"])
    if verb in ("supported", "enabled", "implemented"):
        # A kernel or a GPU that is not supported is there all the same.
        return (signature, {}) if signature == "built-without-gpu-code" else None
    if signature == "no-nvcc" and verb == "available" and "nvcc" not in subject:
        # A torch that sees no GPU calls CUDA unavailable, though no toolkit is lacking.
        return "gpu-unavailable", {}
    if signature:
        return signature, {}
    package = next(filter(None, map(names["package_of_module"].get, subject.split())), None)
    return ("gpu-package-absent", {"absent": package}) if package and verb == "installed" else None
