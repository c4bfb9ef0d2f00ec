"""Leads the process group of a local stack, and ends the group if the stack's owner dies.

It runs as a script: the arguments are the owner's process id and any folders to remove afterwards.
"""

import os
import select
import shutil
import signal
import sys
import time

GRACE_SECONDS = 2

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # The pipe closes when the owner dies, unless a fork of the owner has inherited it.
    while os.getppid() == int(sys.argv[1]) and not select.select([sys.stdin], [], [], 1)[0]:
        pass
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    for folder in sys.argv[2:]:
        shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
