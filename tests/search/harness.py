"""A harness for tests of the search. Its times are made up: M x (1 + |a - 5| / 10 + |b - 2| / 20) microseconds.

Usage: harness.py RUN_DIR TILINGS [WORD ...]. Each start is appended to starts.jsonl. faults.json may have conditions
on a row's columns, under "invalid" and "crash", or "extra" for a row that nobody asked for.
"""

import csv
import json
import os
import sys

run, wanted, *words = sys.argv[1:]
faults = json.load(open("faults.json")) if os.path.exists("faults.json") else {}  # noqa: SIM115
with open(wanted) as file:
    asked = [{name: int(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
rows = [row for row in asked if not eval(faults.get("invalid", "0"), {}, row)] + faults.get("extra", [])
crash = next((place for place, row in enumerate(rows) if eval(faults.get("crash", "0"), {}, row)), None)
with open("starts.jsonl", "a") as log:
    print(
        json.dumps({"asked": asked, "launched": rows if crash is None else rows[: crash + 1], "words": words}), file=log
    )
if crash is not None:
    sys.exit("device error")

times, last = [], None
for row in rows:
    times += [900] * int(os.environ["WARM_UP_TIMES"]) * (row.get("M", 10) != last)
    last = row.get("M", 10)
    times += [last * (1 + abs(row["a"] - 5) / 10 + abs(row["b"] - 2) / 20)] * int(os.environ["PERF_TEST_CYCLE_TIMES"])
with open(f"{run}/op_summary.csv", "w") as file:
    print("Device_id,Op Name,Task Start Time(us),Task Duration(us)", file=file)
    file.writelines(f"0,Gemm,{1000 * place},{time}\n" for place, time in enumerate(times))
with open(f"{run}/output/tiling/tilingData_20260101120000.csv", "w") as file:
    csv.writer(file).writerows([[*asked[0], "Time(us)"], *([*row.values(), ""] for row in rows)])
