"""The last resort: read an error that no wording knows by what it speaks of together, as a driver and a minimum."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from cudafix.data import load
from cudafix.explain.outline import Passage

# The folders of a path and a web address say nothing of what went wrong.
_FOLDERS = re.compile(r"https?://\S*|(?<![^\s'\"`(])(?:[A-Z]:|\.{0,2}|~)[\\/]\S*[\\/]")


def first_complaint(passages: Iterable[Passage]) -> tuple[str, Passage] | None:
    """The first of these errors that a rule of complaints.json knows, with the signature that it is a case of."""
    for passage in passages:
        message = _FOLDERS.sub("", passage.message)
        for rule in load("explain/complaints")["rules"]:
            if _fits(rule, message, passage.context):
                return rule["signature"], passage
    return None


def _fits(rule: Mapping[str, Sequence[str]], message: str, context: str) -> bool:
    topics = load("explain/complaints")["topics"]
    return (
        all(re.search(topics[topic], message) for topic in rule["says"])
        and all(re.search(topics[topic], context) for topic in rule.get("near", ()))
        and not any(re.search(topics[topic], message) for topic in rule.get("unless", ()))
    )
