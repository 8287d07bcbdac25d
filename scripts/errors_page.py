"""Write the table of causes in docs/errors.md from cudafix/data/causes.json."""

from __future__ import annotations

import re
from itertools import groupby
from pathlib import Path

from cudafix.data.causes import cause_table
from cudafix.model.fix import SOURCE_THE_SCRIPT

PAGE = Path(__file__).resolve().parent.parent / "docs/errors.md"
_START = "<!-- scripts/errors_page.py writes this table from cudafix/data/causes.json. -->\n"
_END = "<!-- End of the table. -->\n"


def with_table(page: str) -> str:
    """The page, with what stands between its two marks written anew."""
    lines = []
    for group, rows in groupby(cause_table().items(), lambda item: item[1].group):
        lines += ["", f"### {group}", "", "| Id | Meaning | Fix | Needs |", "|---|---|---|---|"]
        lines += (f"| `{id}` | {_cell(row.why)} | {_cell(row.fix)} | {row.needs} |" for id, row in rows)
    return page.partition(_START)[0] + _START + "\n".join(lines) + "\n\n" + _END + page.partition(_END)[2]


def _cell(text: str) -> str:
    """Advice as Markdown, with the script by its short name."""
    text = re.sub(f"^{re.escape(SOURCE_THE_SCRIPT.text)}", "The script", text).replace(
        SOURCE_THE_SCRIPT.text, "the script"
    )
    return re.sub(r"[|*<$]", r"\\\g<0>", text)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
