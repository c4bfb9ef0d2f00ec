"""Ends a local stack's processes if their owner dies without doing so.

It runs as a script. The owner writes each process id to its standard input, one a line. The arguments are
folders to remove afterwards.
"""

import os
import shutil
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 2


def end(roots: Iterable[psutil.Process], grace_seconds: float = 0) -> None:
    """Kill these processes and their descendants, after giving them so long to stop by themselves."""
    processes = []
    for root in roots:
        with suppress(psutil.Error):
            processes += [root, *root.children(recursive=True)]
    if grace_seconds:
        for process in processes:
            with suppress(psutil.Error):
                process.terminate()
        psutil.wait_procs(processes, grace_seconds)
    for process in processes:
        with suppress(psutil.Error):  # psutil refuses an id that has since gone to another process
            process.kill()


def main(folders: list[str]) -> None:
    owner = os.getppid()
    guarded: list[psutil.Process] = []

    def read_ids() -> None:
        for line in sys.stdin:
            with suppress(psutil.Error):
                guarded.append(psutil.Process(int(line)))

    reader = threading.Thread(target=read_ids, daemon=True)
    reader.start()
    # The pipe closes when the owner dies, unless a fork of the owner has inherited it.
    while reader.is_alive() and os.getppid() == owner:
        reader.join(1)
    end(guarded, GRACE_SECONDS)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1:])
