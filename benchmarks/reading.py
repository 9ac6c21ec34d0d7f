"""Time and memory to read long logs.

    python benchmarks/reading.py [FORM ...] [--rows 250000 1000000] [--results FOLDER]

A log has a time, an episode, four readings, two actions and a cost, with six decimals. Each is read once, in
a fresh process. Time is that of the CPU. Memory is how far reading raises the process's peak.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import Results, heading, parser, row

import dualwire as dw

FORMS = ("csv", "decimal-commas", "dates", "parquet")
READINGS, ACTIONS = ["x0", "x1", "x2", "x3"], {"u0": (-1.0, 1.0), "u1": (-1.0, 1.0)}


def write(path: Path, form: str, rows: int) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    random, steps = np.random.default_rng(0), np.arange(rows)
    times = np.datetime64("2025-01-01T00:00:00") + steps.astype("m8[s]") if form == "dates" else steps / 10
    values = {name: random.uniform(-1, 1, rows).round(6) for name in (*READINGS, *ACTIONS, "cost")}
    table = pyarrow.table({"time": times, "episode": steps // 200} | values)
    (pyarrow.parquet.write_table if form == "parquet" else pyarrow.csv.write_csv)(table, path)
    if form == "decimal-commas":
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def read(path: Path) -> dict[str, float]:
    before, start = peak(), time.process_time()
    log = dw.read_log(path, READINGS, ACTIONS, "cost", episode="episode", time="time")
    seconds = time.process_time() - start
    return {"rows": len(log), "file": path.stat().st_size, "seconds": seconds, "memory": peak() - before}


def measure(form: str, rows: int) -> dict[str, float]:
    # A child inherits its parent's peak, so the file is written in a process of its own too.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, mp_context=context, max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "log.parquet" if form == "parquet" else "log.csv")
        pool.submit(write, path, form, rows).result()
        return pool.submit(read, path).result()


def main() -> None:
    made = parser(__doc__, FORMS, seeds=None)
    made.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    args = made.parse_args()
    results: Results = args.results
    heading("form", "rows", "file, MB", "CPU seconds", "memory, MB")
    for form in args.names:
        for rows in args.rows:
            took = results.known(f"reading {form} {rows}", measure, form, rows)
            sizes = [f"{took[key] / 1e6:.0f}" for key in ("file", "memory")]
            row(form, f"{took['rows']:,}", sizes[0], f"{took['seconds']:.1f}", sizes[1])


if __name__ == "__main__":
    main()
