"""The bodies, and their accelerations in float64."""

from __future__ import annotations

import array
import math
import random
from functools import cache

# None is a multiple of the kernel's tile: a round size hides the classic bug in the last tile.
SIZES = (7, 129, 1000)
SOFTENING_SQUARED = 2.0**-7
TOLERANCE = 1e-4


@cache
def bodies(size: int) -> bytes:
    """Rows of float32 (x, y, z, mass), the same on every run."""
    draw = random.Random(size).uniform
    rows = ((draw(-1, 1), draw(-1, 1), draw(-1, 1), draw(0.5, 1.5)) for _ in range(size))
    return array.array("f", (value for row in rows for value in row)).tobytes()


@cache
def accelerations(size: int) -> list[tuple[float, float, float]]:
    flat = array.array("f", bodies(size))
    rows = list(zip(flat[0::4], flat[1::4], flat[2::4], flat[3::4], strict=True))
    result = []
    for x, y, z, _ in rows:
        ax = ay = az = 0.0
        for other_x, other_y, other_z, mass in rows:
            dx, dy, dz = other_x - x, other_y - y, other_z - z
            pull = mass * (dx * dx + dy * dy + dz * dz + SOFTENING_SQUARED) ** -1.5
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        result.append((ax, ay, az))
    return result


def relative_errors(size: int, result: bytes) -> list[float]:
    """The relative error of each body's acceleration. A NaN, or a result of the wrong length, gives infinity."""
    if len(result) != size * 3 * 4:
        return [math.inf] * size
    flat = array.array("f", result)
    errors = (
        math.dist(flat[3 * at : 3 * at + 3], expected) / math.hypot(*expected)
        for at, expected in enumerate(accelerations(size))
    )
    return [math.inf if math.isnan(error) else error for error in errors]
