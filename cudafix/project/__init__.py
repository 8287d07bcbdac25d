"""Read a project's files into a Project. None of them is run."""

from __future__ import annotations

import os
import re

from cudafix.data.builds import role_of
from cudafix.model.errors import InputError
from cudafix.model.libraries import Need
from cudafix.model.project import Project
from cudafix.project.cmake import cmake_libraries, cmake_switches, cmake_variables
from cudafix.project.files import list_files, read_build_file
from cudafix.project.flags import hard_coded_archs, hard_coded_standards, linked_libraries, names_cuda_compiler
from cudafix.project.make import toolkit_paths
from cudafix.project.metadata import read_metadata
from cudafix.project.setup_py import read_setup
from cudafix.project.sources import read_sources
from cudafix.system.files import is_program, names_in

_OWN_PYTHONS = (".venv/bin/python", ".pixi/envs/default/bin/python", "venv/bin/python")


def read_project(root: str) -> Project:
    """The project in a folder."""
    if not os.path.isdir(root):
        raise InputError(f"--project {root} is not a folder")
    if not os.access(root, os.R_OK | os.X_OK):
        raise InputError(f"cannot read the project {root}: Permission denied")
    files, metadata = list_files(root), read_metadata(root)
    setup, sources = read_setup(root), read_sources(root, files.sources)
    cmake = {name: read_build_file(root, name) for name in files.cmake}
    make = {name: read_build_file(root, name) for name in files.make}
    texts = {**setup.texts, **metadata.texts, **cmake, **make}
    if setup.texts and not setup.runs_cmake and metadata.is_setuptools:
        # Many projects keep CMake files for their C++ users, which pip's build never reads.
        cmake, texts = {}, {**setup.texts, **metadata.texts}

    read = (*cmake_variables(cmake), *setup.variables)
    variables = {found.name: found for found in read if role_of(found.name)}
    needs: dict[str, Need] = {}
    for need in (*linked_libraries(setup.texts | make), *cmake_libraries(cmake), *sources.libraries):
        needs.setdefault(need.name, need)
    # A binding may take its sources from the folders above it.
    has_cuda_sources = sources.has_cuda or any(re.search(r"\w\.cu\b", text) for text in setup.texts.values())
    compiles_cuda = has_cuda_sources and any(map(names_cuda_compiler, texts.values()))
    own_pythons = (os.path.join(root, path) for path in _OWN_PYTHONS)
    return Project(
        root=root,
        uses_cuda=compiles_cuda or sources.includes_cuda or bool(needs),
        compiles_cuda=compiles_cuda,
        builds_with_torch=setup.imports_torch or (sources.includes_torch and not setup.texts),
        hides_torch_from_nvcc=sources.hides_torch_from_nvcc,
        is_python=bool(setup.texts) or metadata.is_buildable,
        build_requirements=(*metadata.build_requirements, *setup.requirements),
        backend=metadata.backend,
        backend_path=metadata.backend_path,
        libraries=tuple(needs.values()),
        archs=hard_coded_archs(texts),
        standards=hard_coded_standards(texts),
        uses_cccl=sources.includes_cccl,
        unincluded=sources.unincluded,
        variables=tuple(variables.values()),
        reads=tuple(sorted({found.name for found in read})),
        toolkit_paths=tuple({path.variable: path for path in toolkit_paths(make)}.values()),
        cmake_switches=cmake_switches(cmake),
        uses_cmake=bool(cmake),
        earlier_build=f"{root}/build" if any(name.startswith("temp.") for name in names_in(f"{root}/build")) else None,
        exact_cuda=setup.exact_cuda,
        asks_for_gpu=setup.asks_for_gpu,
        torch=metadata.torch or setup.torch,
        python=next(filter(is_program, own_pythons), None),
        pixi_manifest=metadata.pixi_manifest,
    )
