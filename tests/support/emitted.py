"""A made-up host as the probe would find it after its script was sourced."""

import os
from dataclasses import replace

from cudafix.model.environment import after_sourcing
from cudafix.model.libraries import Listing
from cudafix.model.toolchain import Nvcc


def sourced_host(host, plan):
    paths = {
        f"{folder.path}/{name}" for folder in plan.folders for name in (*folder.links, *(f.name for f in folder.files))
    }
    present = {*host.present, *paths, *map(os.path.dirname, paths)}
    present |= {plan.env.get("NUMBA_CUDA_DRIVER")} - {None}
    views = tuple(_view(plan.toolkit, folder) for folder in plan.folders if folder.marker)
    listings = [Listing(folder.path, tuple(folder.links)) for folder in plan.folders if not folder.marker]
    return replace(
        host,
        env=after_sourcing(host.env, plan.settings),
        loader=replace(host.loader, folders=(*host.loader.folders, *listings)),
        toolkits=(*host.toolkits, *views),
        nvccs=(*host.nvccs, *(Nvcc(view.nvcc, "real", view.root) for view in views)),
        present=tuple(present),
    )


def _view(toolkit, folder):
    def listing(part):
        return Listing(
            f"{folder.path}/{part}", tuple(os.path.basename(n) for n in folder.links if os.path.dirname(n) == part)
        )

    return replace(
        toolkit,
        root=folder.path,
        programs={**toolkit.programs, "nvcc": f"{folder.path}/bin/nvcc"},
        includes=(listing("include"),),
        libraries=(listing("lib64"),),
        libnvvm=listing("nvvm/lib64"),
        view_of=toolkit.root,
        wrapper_archs=tuple(folder.marker["archs"]),
        forces_archs=folder.marker["force"],
    )
