"""One line of progress in place of Snakemake's dozen per job. Its log file still gets them all."""

import logging
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from snakemake.logging import logger

ROUTINE_EVENTS = {"workflow_started", "run_info", "resources_info", "group_info", "job_info", "job_started"}
ROUTINE_EVENTS |= {"job_finished", "progress"}
ROUTINE_MESSAGES = (
    "Assuming unrestricted", "host:", "Building DAG", "Using shell", "Select jobs", "Execute ", "Touching output",
    "Activating conda", "Conda environments: ignored", "Complete log", "Elapsed time", "Rules claiming",
    "Some jobs were triggered by provenance", "If you prefer that only", "Rules with provenance",
)  # fmt: skip
TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 5
CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self.running: dict[int, str] = {}
        self.done = self.total = 0
        self.began = time.monotonic()
        self.on_terminal = sys.stderr.isatty()
        self.checking = False

    def attach(self, record: logging.LogRecord) -> bool:
        """Snakemake makes its handlers anew at start-up, so the terminal's is looked up as records pass."""
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler" and self.watch not in handler.filters:
                handler.filters.insert(0, self.watch)
        return True

    def watch(self, record: logging.LogRecord) -> bool:
        """Follow the jobs, and say whether the terminal should get this record."""
        fields, message = vars(record), str(record.msg)
        event = str(getattr(fields.get("event"), "value", ""))
        if event == "job_info":
            self.running[fields["jobid"]] = f"{fields['rule_name']} {fields['wildcards'].get('study', '')}".strip()
        elif event in ("job_finished", "job_error"):
            self.running.pop(fields.get("job_id", fields.get("jobid", -1)), None)
        elif event == "progress":
            self.done = fields["done"]
        elif event == "run_info":
            self.total = fields.get("stats", {}).get("total", self.total)
        # The summary says why the check failed. Snakemake's traceback for it would read like a crash.
        self.checking |= fields.get("rule_name") == "check" and event == "job_info"
        if self.checking or event in ROUTINE_EVENTS or message.strip().startswith(ROUTINE_MESSAGES):
            return False
        self.clear()
        return bool(message.strip())

    def show(self) -> None:
        counts = Counter(list(self.running.values()))
        if counts:
            minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
            jobs = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())
            line = f"[{minutes}:{seconds:02}] {self.done} of {self.total} jobs done; running {jobs}"
            width = shutil.get_terminal_size().columns - 1
            sys.stderr.write(f"{CLEAR_LINE}{line[:width]}\r" if self.on_terminal else f"{line[:200]}\n")
            sys.stderr.flush()

    def clear(self) -> None:
        sys.stderr.write(CLEAR_LINE if self.on_terminal else "")


@contextmanager
def progress() -> Iterator[None]:
    state, finished = Progress(), threading.Event()

    def tick() -> None:
        # In a log file the lines thin out, so that an hour's measurement leaves dozens and not hundreds.
        while not finished.wait(
            TERMINAL_EVERY_S if state.on_terminal else max(LOG_EVERY_S, (time.monotonic() - state.began) / 10)
        ):
            state.show()

    ticker = threading.Thread(target=tick, daemon=True)
    logger.addFilter(state.attach)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        logger.removeFilter(state.attach)
        state.clear()
