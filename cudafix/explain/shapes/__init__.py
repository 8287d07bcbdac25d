"""Read the name in a line such as `undefined symbol: NAME`, and work out from the tables what it belongs to."""

from __future__ import annotations

from collections.abc import Callable

from cudafix.explain.shapes.declarations import undeclared_name
from cudafix.explain.shapes.files import header, link, loaded_file
from cudafix.explain.shapes.imports import failed_import
from cudafix.explain.shapes.names import Reading
from cudafix.explain.shapes.statements import absent_thing
from cudafix.explain.shapes.symbols import symbol

READERS: dict[str, Callable[[str], Reading | None]] = {
    "header": header,
    "link": link,
    "load": loaded_file,
    "symbol": symbol,
    "name": undeclared_name,
    "import": failed_import,
    "statement": absent_thing,
}
"""By the `shape` of the signature that finds their lines."""
