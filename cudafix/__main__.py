"""The entry point."""

import contextlib
import gc
import os
import sys

from cudafix.system import quick_imports


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # Paths must reach scripts and manifests byte for byte, which a legacy locale would spoil.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Jobs that wait in a queue name this flag, so it must outlive every release.
    if sys.argv[1:] == ["--node-job"]:
        from cudafix.api.cluster.node_main import main as do_job

        return do_job()
    # Start-up makes many objects that live to the end, and collecting among them only costs time.
    gc.set_threshold(300_000)
    quick_imports.install()
    from cudafix.cli import main as run

    status = run()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Every file is closed and every child has ended by now; taking the interpreter apart only costs time.
    os._exit(status)


if __name__ == "__main__":
    main()
