"""cudafix probe"""

from cudafix.api.plan import probe_host
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json
from cudafix.inputs.options import Options
from cudafix.model.errors import EXIT_OK


@takes_options("python", "search", "toolkit", "gcc", "refresh")
def probe(options: Options, as_json: Json = True) -> int:
    """Print this machine's snapshot as JSON, for plan --replay or --host."""
    print_json(probe_host(options).to_json())
    return EXIT_OK
