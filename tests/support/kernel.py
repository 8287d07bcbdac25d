"""A made-up /proc/driver/nvidia, seen only inside a mount namespace."""

from dataclasses import replace


def with_kernel_driver(folder, version, model="NVIDIA A100-SXM4-80GB"):
    """The words that run a command as on a machine with this kernel driver; with version None, as with none."""
    driver = folder / f"kernel-{version}-{model.replace(' ', '-')}"
    gpu = driver / "nvidia/gpus/0000:01:00.0"
    (gpu if version else driver).mkdir(parents=True, exist_ok=True)
    if version:
        line = f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Tue Aug  1 07:00:00 UTC 2023\n"
        (driver / "nvidia/version").write_text(f"{line}GCC version:  gcc version 12.2.0\n")
        (gpu / "information").write_text(f"Model: \t\t {model}\nIRQ:   \t\t 90\n")
    return (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /proc/driver && exec "$@"',
        str(driver),
    )


def on_kernel_driver(cli, version):
    """The same user, whose cudafix runs on a machine with this kernel driver."""
    return replace(cli, command=(*with_kernel_driver(cli.folder, version), *cli.command))
