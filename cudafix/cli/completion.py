"""The values that the shell offers on Tab."""

import os

FORMATS = ("script", "lmod", "tcl", "jupyter", "env")


def formats() -> list[str]:
    return list(FORMATS)


def shells() -> list[str]:
    from cudafix.emit.shells import SHELLS

    return list(SHELLS)


def consumers() -> list[str]:
    from cudafix.data.frameworks import CONSUMER_NAMES

    return list(CONSUMER_NAMES)


def libraries() -> list[str]:
    from cudafix.data.libraries import ASKABLE

    return list(ASKABLE)


def gpus() -> list[str]:
    from cudafix.data.tables import shipped_tables

    codes = {code for row in shipped_tables().releases for code in row.gpu_codes.split() if code.isdecimal()}
    return [f"sm_{code}" for code in sorted(codes, key=int)]


def partitions() -> list[str]:
    from cudafix.data.tables import shipped_tables
    from cudafix.model.cluster import Slurm
    from cudafix.model.errors import CudafixError
    from cudafix.scheduler.slurm.commands import slurm_environment
    from cudafix.scheduler.slurm.sinfo import node_kinds

    try:
        kinds = node_kinds(slurm_environment(os.environ, Slurm()), shipped_tables(), timeout=2)
        return sorted({kind.partition for kind in kinds if not kind.hidden})
    except CudafixError:
        return []
