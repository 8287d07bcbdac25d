"""cudafix example"""

import os
import shlex
from typing import Annotated

from typer import Argument

from cudafix.api.example import copy_example
from cudafix.cli.flags import Json
from cudafix.cli.output import print_json, show
from cudafix.cli.wrapping import whole
from cudafix.model.errors import EXIT_OK
from cudafix.model.json_records import SCHEMA


def example(
    folder: Annotated[str, Argument(metavar="[DIR]", help="Where it goes. Default: nbody.")] = "nbody",
    as_json: Json = False,
) -> int:
    """Copy out the N-body PyTorch extension, to read, build and change."""
    paths = copy_example(folder)
    root = os.path.dirname(paths[0])
    if as_json:
        print_json({"schema": SCHEMA, "dir": root, "files": paths})
    else:
        show(
            f"Wrote {', '.join(map(os.path.basename, paths))}. With CUDA torch active, build and run it:",
            "",
            whole(f"cd {shlex.quote(root)}"),
            "cudafix run -- python setup.py build_ext --inplace",
            "cudafix run -- python simulate.py",
        )
    return EXIT_OK
