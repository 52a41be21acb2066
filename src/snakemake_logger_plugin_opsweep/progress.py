"""One line of progress in place of Snakemake's dozen per job. Its log file still gets them all."""

import logging
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 5
CLEAR_LINE = "\r\x1b[K"


class ProgressLine:
    """Follows the jobs by the events and fields of Snakemake's log records."""

    def __init__(self) -> None:
        self.running: dict[int, str] = {}
        self.done = self.total = 0
        self.began = time.monotonic()
        self.on_terminal = sys.stderr.isatty()
        self.checking = False

    def watch(self, record: logging.LogRecord) -> bool:
        """Take note of the record, and say whether the terminal should get it."""
        fields, event = vars(record), event_of(record)
        if event == "job_info":
            self.running[fields["jobid"]] = f"{fields['rule_name']} {fields['wildcards'].get('study', '')}".strip()
            # The closing words say why the check failed. Snakemake's traceback for it would read like a crash.
            self.checking |= fields["rule_name"] == "check"
        elif event in ("job_finished", "job_error"):
            self.running.pop(fields.get("job_id", fields.get("jobid", -1)), None)
        elif event == "progress":
            self.done = fields["done"]
        elif event == "run_info":
            self.total = fields.get("stats", {}).get("total", self.total)
        if self.checking or record.levelno < logging.WARNING:
            return False
        self.clear()
        return True

    def show(self) -> None:
        counts = Counter(list(self.running.values()))
        jobs = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())
        minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
        state = f"{self.done} of {self.total} jobs done" if self.total else "planning, and making any environments"
        line = f"[{minutes}:{seconds:02}] {state}{f'; running {jobs}' if jobs else ''}"
        width = shutil.get_terminal_size().columns - 1
        sys.stderr.write(f"{CLEAR_LINE}{line[:width]}\r" if self.on_terminal else f"{line[:200]}\n")
        sys.stderr.flush()

    def clear(self) -> None:
        sys.stderr.write(CLEAR_LINE if self.on_terminal else "")

    @contextmanager
    def ticking(self) -> Iterator[None]:
        finished = threading.Event()

        def tick() -> None:
            # In a log file the lines thin out, so that an hour's measurement leaves dozens and not hundreds.
            while not finished.wait(
                TERMINAL_EVERY_S if self.on_terminal else max(LOG_EVERY_S, (time.monotonic() - self.began) / 10)
            ):
                self.show()

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            finished.set()
            ticker.join()
            self.clear()


def event_of(record: logging.LogRecord) -> str:
    return str(getattr(vars(record).get("event"), "value", ""))
