"""Runs a command, and prints the most memory that all its processes held together (PSS).

Usage: python benchmarks/peak_memory.py hotloop tune ...
"""

import sys
import time
from contextlib import suppress

import psutil


def held(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


if __name__ == "__main__":
    command, peak = psutil.Popen(sys.argv[1:]), 0
    while command.poll() is None:
        peak = max(peak, held(command))
        time.sleep(0.2)
    print(f"At most {peak / 1e9:.2f} GB")
    sys.exit(command.returncode)
