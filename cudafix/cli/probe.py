"""cudafix probe"""

from typing import Annotated

from typer import Option

from cudafix.api.plan import probe_host
from cudafix.cli.fix_text import command_lines
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, show, table, tell
from cudafix.inputs.options import Options
from cudafix.inputs.values import absolute
from cudafix.model.errors import EXIT_FAILED, EXIT_OK, InputError
from cudafix.model.json_records import SCHEMA, to_json

_OUTPUT = "With --slurm: write a snapshot of each kind of node into DIR."


@takes_options(
    "python", "search", "toolkit", "gcc", "refresh", "slurm", "partitions", "srun_args", "queue_wait", "wake"
)
def probe(
    options: Options,
    output: Annotated[str | None, Option("-o", "--output", metavar="DIR", help=_OUTPUT)] = None,
    as_json: Json = False,
) -> int:
    """Print a snapshot of this machine as JSON, or write one for each kind of Slurm node."""
    if bool(options.slurm or options.partitions) != bool(output):
        raise InputError("--slurm or --partition and -o DIR go together", "For this machine: cudafix probe > FILE")
    if not output:
        print_json(probe_host(options).to_json())
        return EXIT_OK
    from cudafix.api.cluster.publish import probe_nodes

    with tell.live():
        published = probe_nodes(output, options)
    if as_json:
        print_json({"schema": SCHEMA, **to_json(published)})
    else:
        missing = ((name, f"not probed: {why}") for name, why in published.not_probed.items())
        show(*table([*published.snapshots.items(), *missing], indent=""))
    if published.snapshots:
        lead = "To hand them to every user, put this under [slurm] in the site's settings"
        tell(*command_lines(lead, f'snapshots = "{absolute(output)}"'))
    return EXIT_FAILED if published.not_probed else EXIT_OK
