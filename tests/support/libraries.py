"""Small real installations of cuDNN, in the layouts that sites have."""

import subprocess

PROGRAM = '#include <cudnn.h>\n#include <cstdio>\nint main() { printf("%d %d", CUDNN_MINOR, cudnnMinor()); }\n'


def install_cudnn(prefix, version, cuda=13, lib="lib", cxx=None):
    """Headers and a library that each tell their minor version, with no unversioned name. `cxx` builds it as C++."""
    major, minor, patch = version.split(".")
    for folder in ("include", lib):
        (prefix / folder).mkdir(parents=True, exist_ok=True)
    macros = {"MAJOR": major, "MINOR": minor, "PATCHLEVEL": patch}
    (prefix / "include/cudnn_version.h").write_text("".join(f"#define CUDNN_{k} {v}\n" for k, v in macros.items()))
    (prefix / "include/cudnn.h").write_text('#include "cudnn_version.h"\nextern "C" int cudnnMinor();\n')
    source = f'const char *needs = "libcublas.so.{cuda}"; int cudnnMinor(void) {{ return {minor}; }}'
    if cxx:
        source = f'#include <iostream>\nextern "C" {{ {source} }}'
    for stem in ("libcudnn", "libcudnn_cnn"):
        file = prefix / lib / f"{stem}.so.{version}"
        command = [
            cxx or "gcc",
            "-shared",
            "-fPIC",
            f"-Wl,-soname,{stem}.so.{major}",
            "-x",
            "c++" if cxx else "c",
            "-",
            "-o",
            file,
        ]
        subprocess.run(command, input=source, text=True, check=True)
        file.with_name(f"{stem}.so.{major}").symlink_to(file.name)
    return prefix
