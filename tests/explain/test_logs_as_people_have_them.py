"""However a log was saved, pasted or packed, it gives the same causes."""

import bz2
import gzip
import io
import json
import lzma
import textwrap
import tracemalloc

import pytest

from cudafix import explain_text
from cudafix.explain import causes_of, reading, scan_stream
from cudafix.model.errors import InputError

LOG = """\
Traceback (most recent call last):
  File "/home/u/env/lib/python3.11/site-packages/numba/cuda/cudadrv/driver.py", line 2924, in add_ptx
ptxas application ptx input, line 9; fatal   : Unsupported .version 8.7; current version is '8.2'
"""
STUB = "RuntimeError: CUDA driver is a stub library"


def each_line(change, width=None):
    lines = [part for line in LOG.splitlines() for part in (textwrap.wrap(line, width) if width else [line])]
    return "\n".join(map(change, lines)).encode()


def cut(width):
    return "\n".join(line[at : at + width] for line in LOG.splitlines() for at in range(0, len(line), width)).encode()


FORMS = {
    "crlf": LOG.replace("\n", "\r\n").encode(),
    "cr": LOG.replace("\n", "\r").encode(),
    "one-line": LOG.replace("\n", " ").encode(),
    "curly-quotes": LOG.replace("'8.2'", "\u20188.2\u2019").replace(" ", "\u00a0").encode(),
    "cp1252": LOG.replace("'8.2'", "\u20188.2\u2019").encode("cp1252"),
    "html": LOG.replace("'", "&#39;").encode(),
    "windows-paths": LOG.replace("/", "\\").encode(),
    "colour": LOG.replace("8.7", "\x1b[01;31m\x1b[K8.7\x1b[m\x1b[K").encode(),
    "colour-that-lost-its-escape": LOG.replace("8.7", "[01;31m[K8.7[m[K").encode(),
    "hyperlink": LOG.replace("current", "\x1b]8;;https://example.org/a\x1b\\current\x1b]8;;\x07").encode(),
    "notebook": json.dumps(LOG.replace("8.7", "\x1b[0;31m8.7\x1b[0m").splitlines(), indent=1).encode(),
    "markdown": b"```\n" + each_line(lambda line: f"> > {line}", 30).replace(b"8.7", b"**8.7**") + b"\n```",
    "box": each_line(lambda line: f"\u2502 {line:40} \u2502", 40),
    **{f"cut-at-{width}": cut(width) for width in (7, 53, 80)},
    **{name: LOG.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    **{
        f"colour-in-{name}": ("\x1b[31m" + LOG.replace(" ", " \x1b[0m") + " " * pad).encode(name)
        for pad, name in enumerate(("utf-8", "ascii", "utf-16-le", "utf-16-be"))
    },
    "utf-16-cut-off": f"{LOG}end".encode("utf-16")[:-1],
    "stray-bytes": b"\x81\xff\0\0" + LOG.encode(),
    **{module.__name__: module.compress(LOG.encode("utf-16")) for module in (gzip, bz2, lzma)},
    **{f"bz2-level-{level}": bz2.compress(LOG.encode(), level) for level in (1, 8)},
    "text-that-starts-like-bz2": f"BZh9 {LOG}".encode(),
    "gzip-left-unfinished": gzip.compress(LOG.encode())[:-8],
    **{
        prefix: each_line(lambda line, prefix=prefix: prefix + line, 25)
        for prefix in (
            "[rank13]: ",
            " 7: ",
            "[1,0]<stderr>:",
            "node017: ",
            "2026-01-05T10:00:07.123456Z ",
            "[2026-01-05 10:00:07,123] [rank2]: ",
            "#14 31.07 ",
            "(Worker_TP0 pid=812) ERROR 01-05 10:00:07 [core.py:708] ",
            "trainer-1  | ",
            "E       ",
        )
    },
}


def read(data):
    return causes_of(scan_stream(io.BytesIO(data), "the log"))


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_the_log(form):
    clean, found = explain_text(LOG), read(FORMS[form])
    assert clean[0].id == "ptx-too-new-for-driver" and "8.2" in clean[0].facts[0]
    assert [(cause.id, cause.facts) for cause in found] == [(cause.id, cause.facts) for cause in clean]


def test_the_same_error_from_64_ranks_is_one_error_with_a_clean_line():
    (cause,) = explain_text("".join(f"\x1b[31m[rank{rank}]: {STUB}\x1b[0m\r\n" for rank in range(64)))
    assert cause.evidence == STUB


@pytest.mark.parametrize("ranks", [150, 20_000])
@pytest.mark.parametrize(
    "noise",
    [
        "[rank{}]: UserWarning: CUDA driver is a stub library\n",
        '  {} |   puts("CUDA driver is a stub library");\n',
        '[rank{}]:     raise RuntimeError("CUDA driver is a stub library")\n',
    ],
    ids=["warnings", "compiler-quotes", "traceback-quotes"],
)
def test_an_error_is_found_amid_any_number_of_harmless_lines_with_its_words(noise, ranks):
    harmless = "".join(map(noise.format, range(ranks)))
    (cause,) = explain_text(f"{harmless}{STUB}\n{harmless}KeyError: 'lr'")
    assert cause.evidence == STUB


@pytest.mark.parametrize("filler", [b"step done\n", b"step done "], ids=["lines", "one-line"])
def test_an_error_is_found_wherever_a_block_ends(monkeypatch, filler):
    monkeypatch.setattr(reading, "BLOCK", 40_000)
    message = b"RuntimeError: CUDA driver is a \x1b[31mstub\x1b[0m library "
    for edge in (40_000, 40_000 - reading.MARGIN):
        for at in range(edge - 60, edge + 1, 6):
            data = (filler * 4000)[: at - 1] + b" " + message + filler * 5000
            assert [cause.id for cause in read(data)] == ["stub-libcuda-loaded"], at


def test_memory_does_not_grow_with_one_endless_line():
    stream = io.BytesIO(b"x = 1; " * 2_000_000 + STUB.encode())
    explain_text(STUB)
    tracemalloc.start()
    (cause,) = causes_of(scan_stream(stream, "the log"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20 and cause.evidence.endswith(STUB) and len(cause.evidence) < 500


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"\x7fELF\x02\x01\x01\0", "a program or library"),
        (b"\x89PNG\r\n\x1a\n", "a picture"),
        (gzip.compress(b"text", mtime=0)[:10] + b"\xff" * 20, "damaged gzip"),
        (b"\x1f\x8b\x08", "cut short"),
    ],
)
def test_what_is_no_log_is_refused(data, complaint):
    with pytest.raises(InputError, match=complaint):
        read(data)
