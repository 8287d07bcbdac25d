"""Facts read out of programs and libraries without running or loading them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from cudafix.model.libraries import Library, Listing
from cudafix.system.files import names_in

RELEASE_BANNER = r"Cuda compilation tools, release [\d.]+, V(\d+(?:\.\d+)+)"
_CHUNK = 1 << 20
_OVERLAP = 512


def chunks(path: str, near: float = 0.0) -> Iterator[bytes]:
    """A file in overlapping pieces, outwards from the fraction `near`, where a string usually lies.

    Reading rather than mapping keeps our memory small.
    """
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            count = -(-os.fstat(file.fileno()).st_size // _CHUNK)
            for number in sorted(range(count), key=lambda number: abs(number - count * near)):
                file.seek(number * _CHUNK)
                yield file.read(_CHUNK + _OVERLAP)
    except OSError:
        return


def embedded_release(path: str) -> str | None:
    """The CUDA version that cicc, libnvvm and libnvrtc carry in their read-only data."""
    pattern = re.compile(RELEASE_BANNER.encode() + rb"[\0\n]")
    matches = (pattern.search(chunk) for chunk in chunks(path, near=0.84))
    return next((match[1].decode() for match in matches if match), None)


def library_version(path: str) -> str | None:
    """A library's version, from its real name: 12.4.127 for libcudart.so.12.4.127. None for a major alone."""
    real = os.path.realpath(path)
    if match := re.search(r"\.so\.(\d+(?:\.\d+)+)$", real):
        return match[1]
    if os.path.basename(real).startswith("libstdc++"):
        found = (int(n) for chunk in chunks(real) for n in re.findall(rb"GLIBCXX_3\.4\.(\d+)\0", chunk))
        if newest := max(found, default=None):
            return f"6.0.{newest}"
    return None


def library_at(path: str) -> Library | None:
    return Library(path, library_version(path)) if os.path.isfile(path) else None


def list_folder(folder: str, wanted: Callable[[str], object] = bool) -> Listing:
    return Listing(folder, tuple(filter(wanted, names_in(folder))))


def with_versions(listing: Listing, wanted: Callable[[str], object] = bool) -> Listing:
    """The listing with the versions of the wanted libraries, less those whose links dangle."""
    paths = {name: os.path.join(listing.path, name) for name in filter(wanted, listing.names)}
    gone = {name for name, path in paths.items() if not os.path.exists(path)}
    found = {name: library_version(paths[name]) for name in listing.sonames if name in paths}
    names = tuple(name for name in listing.names if name not in gone)
    return Listing(listing.path, names, {name: text for name, text in found.items() if text})
