"""Take the snapshots that a site hands to all its users."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from cudafix.api.cluster.access import Cluster
from cudafix.api.cluster.snapshots import probe_kinds
from cudafix.api.plan import or_ours
from cudafix.api.probe import probe_here
from cudafix.api.request import read_request
from cudafix.inputs.options import Options
from cudafix.inputs.values import absolute
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.state.nodes import NodeSnapshot, Publication
from cudafix.state.user_files import write_user_file
from cudafix.system.files import make_folder, writing


@record
class Published:
    snapshots: dict[str, str]
    """The file of each kind of node."""
    not_probed: dict[str, str]
    """The kinds that got no new file, and why."""


def probe_nodes(
    output: str | os.PathLike[str], options: Options | None = None, *, env: Mapping[str, str] | None = None
) -> Published:
    """Probe each kind of node anew, and write its snapshot into the folder `output` for all to read."""
    options, env, folder = replace(options or Options(), slurm=True, submit=False), or_ours(env), absolute(str(output))
    request, reporter = read_request(options, env), Reporter(options.progress)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"-o {output} is not a folder", "It gets one file for each kind of node.")
    if not os.path.isdir(folder):
        with writing(folder):
            make_folder(folder)
            os.chmod(folder, 0o755)
    cluster = Cluster.of(request, env)
    if unreachable := cluster.update_layout(Reporter()):
        raise CudafixError(unreachable)
    snapshots, not_probed = {}, {}
    for kind, answer in probe_kinds(cluster, cluster.kinds(), probe_here(options, request, env), reporter).items():
        if not isinstance(answer, NodeSnapshot):
            not_probed[kind.name] = str(answer)
            continue
        about = Publication(cluster.store.cluster, kind.name, answer.taken, answer.sought, cluster.layout)
        name = re.sub(r"[^\w.+-]", "_", f"{about.cluster or 'cluster'}-{kind.name}")
        snapshots[kind.name] = path = os.path.join(folder, f"{name}.json")
        write_user_file(request.home, path, about.text(answer.host), reporter)
        with writing(path):
            os.chmod(path, 0o644)
    return Published(dict(sorted(snapshots.items())), not_probed)
