"""A program that reads process group ids until its input closes, and then ends those groups.

On Linux it also ends every process whose environment holds the marker in its argument, which finds the ones that
left their group. It imports nothing from opsweep, so that it starts at once.
"""

import os
import signal
import sys
import time
from contextlib import suppress

GRACE_S = 2.0


def marked(marker: bytes) -> list[int]:
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else []:
        with suppress(OSError, ValueError), open(f"/proc/{int(name)}/environ", "rb") as file:
            if marker in file.read():
                found.append(int(name))
    return found


def end(groups: list[int], marker: bytes, how: signal.Signals) -> None:
    for target in [-group for group in groups] + marked(marker):
        with suppress(OSError):
            os.kill(target, how)
    deadline = time.monotonic() + GRACE_S
    while marked(marker) and time.monotonic() < deadline:
        time.sleep(0.02)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a cluster sends it to the whole job, whose end is our cue
    marker = sys.argv[1].encode() + b"="
    groups = [int(line) for line in sys.stdin]
    end(groups, marker, signal.SIGTERM)
    end(groups, marker, signal.SIGKILL)


if __name__ == "__main__":
    main()
