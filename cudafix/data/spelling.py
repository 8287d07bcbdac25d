"""Near misses of the variables that matter, which nothing reads."""

from __future__ import annotations

from cudafix.data.frameworks import FRAMEWORKS, RECORDED_VARIABLES

_WATCHED = (
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDAHOSTCXX",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    *(name for row in FRAMEWORKS.values() for name in row.variables),
)
# Close to one of those, and read by something.
_REAL = ("TRITON_PTXAS-BLACKWELL_PATH", "TRITON_LIBHIP_PATH")
_LONG_NAME = 17


def meant_variable(name: str) -> str | None:
    """The variable that `name` is a slip for, if any."""
    if name in RECORDED_VARIABLES or name in _REAL:
        return None
    for watched in _WATCHED:
        slips = 2 if len(watched) >= _LONG_NAME else 1
        # With something in front, as in _CUDA_HOME or DYLD_LIBRARY_PATH, it is a variable of its own.
        if not name.endswith(watched) and _is_within(name.upper(), watched, slips):
            return watched
    return None


def _is_within(one: str, other: str, slips: int) -> bool:
    """Whether that many dropped, added, changed or swapped letters turn one into the other."""
    if slips == 0 or abs(len(one) - len(other)) > slips or len(set(one) - set(other)) > slips:
        return one == other
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(left, right, slips - 1) for left, right in rests)
