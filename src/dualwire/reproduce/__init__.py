"""The two papers' experiments. Each is a module that is imported only when it is run.

Its `run(folder, seed, **sizes)` saves figures in `folder`, and returns the table of results. The keyword-only
`sizes` default to the full experiment.
"""

import importlib
from pathlib import Path
from typing import Any

from dualwire._base.errors import unknown_name, whole_number
from dualwire._base.files import StrPath
from dualwire.reproduce._output import Table, prepare_folder, write_table

PAPERS = {"dual-control": "_dual_control", "wire-fitting": "_wire_fitting"}


def reproduce(paper: str, folder: StrPath, seed: int = 0, **sizes: Any) -> Table:
    """Run the experiments of `paper`, and leave the figures, results.md and results.csv in `folder`."""
    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    seed, folder = whole_number("seed", seed, 0), Path(folder)
    prepare_folder(folder)
    table: Table = importlib.import_module(f"{__name__}.{PAPERS[paper]}").run(folder, seed, **sizes)
    write_table(table, folder / "results")
    return table
