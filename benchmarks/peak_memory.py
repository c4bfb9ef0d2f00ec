"""Peak memory of a process. As a program, it runs a command and prints its seconds and megabytes.

A child's peak starts at its parent's size, so the parent has to be a small process like this one.
"""

import re
import resource
import subprocess
import sys
import time
from pathlib import Path


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
