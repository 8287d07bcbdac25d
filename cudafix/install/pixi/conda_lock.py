"""A conda-lock.yml from pixi's solve."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from cudafix.model.digests import digest
from cudafix.model.recipe import Package

HEADER = "# Written by cudafix apply, from the same solve as pixi.lock.\n"


def conda_lock(packages: Sequence[Package], platform: str, source: str) -> str:
    """The text of a conda-lock.yml for these packages, in JSON's syntax, which is also YAML."""
    urls = "\n".join(package.url for package in packages)
    channels = dict.fromkeys(package.url.rsplit("/", 2)[0] for package in packages)
    metadata = {
        "content_hash": {platform: digest(urls)},
        "channels": [{"url": url, "used_env_vars": []} for url in channels],
        "platforms": [platform],
        "sources": [source],
    }
    document = {"version": 1, "metadata": metadata, "package": [_entry(package, platform) for package in packages]}
    return HEADER + json.dumps(document, indent=2) + "\n"


def _entry(package: Package, platform: str) -> dict[str, Any]:
    specs = filter(None, (re.match(r"([\w.+-]+)\s*(.*)", spec) for spec in package.depends))
    return {
        "name": package.name,
        "version": package.version,
        "manager": "conda",
        "platform": platform,
        "dependencies": {spec[1]: spec[2] for spec in specs},
        "url": package.url,
        "hash": {name: value for name, value in (("md5", package.md5), ("sha256", package.sha256)) if value},
        "category": "main",
        "optional": False,
    }
