"""What `identify` returns."""

import dataclasses
import functools
import io
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dualwire._base.errors import InvalidValue
from dualwire._base.files import StrPath, as_path, write_whole
from dualwire._base.text import aligned
from dualwire._belief.estimates import Estimate
from dualwire._distributions import Distribution
from dualwire._identify.record import Record
from dualwire._identify.replay import Replay
from dualwire._plant.plant import Plant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")
_WIDTH = 100


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Identification:
    """What a log says about a plant's unknowns. Print it for a summary."""

    params: Mapping[str, Estimate]
    """The estimate of each unknown param."""
    rms: Mapping[str, float]
    """For each logged reading, the error of a free-running simulation with the best fit."""
    rms_ahead: Mapping[str, float]
    """The same for predictions that have seen the rows before."""
    confounded: tuple[tuple[str, ...], ...]
    """The groups of params that the log cannot tell apart."""
    contradicted: tuple[str, ...]
    """The params that the log has taken out of their priors."""
    widening: float
    """The largest factor by which a standard deviation was widened for the errors' correlation."""
    notes: tuple[str, ...]
    """What to know about the fit beside its numbers, in sentences."""
    _before: Plant
    _changes: Mapping[str, Any]
    _record: Record
    _replay: Replay

    @functools.cached_property
    def plant(self) -> Plant:
        """The plant with the narrowed priors and their correlations."""
        return self._before.replace(**self._changes)

    def plot(self, path: StrPath | None = None) -> "Figure":  # noqa: UP037
        """The fit beside the log, as a matplotlib figure. It is also written to a `path`, if one is given."""
        from dualwire._identify.chart import chart
        from dualwire._report.drawing import figure

        canvas = figure(chart(self._before, self._record, self._replay))
        if path is not None:
            file = io.BytesIO()
            canvas.savefig(file, format=plot_format(as_path(path)), dpi=120)
            write_whole(path, file.getvalue())
        return canvas

    def code(self) -> str:
        """Python that turns the `plant` that was fitted into the narrowed one, with no need of the log."""
        params = [
            f"{name!r}: {'dw.' * isinstance(prior, Distribution)}{prior!r},"
            for name, prior in self.plant.params.items()
        ]
        pairs = [f"{pair!r}: {value!r}," for pair, value in self.plant.correlations.items()]
        lines = ["plant = plant.replace("]
        for argument, entries in (("params", params), ("correlations", pairs)):
            lines += [f"    {argument}={{", *(f"        {entry}" for entry in entries), "    },"]
        return "\n".join([*lines, ")"])

    def __repr__(self) -> str:
        params = [("param", "mean", "sd", "prior mean", "prior sd", "")]
        for name, found in self.params.items():
            prior = self._before.params[name]
            assert isinstance(prior, Distribution)
            mean, sd = prior.moments()
            probs = "" if found.probs is None else f"probs {', '.join(f'{p:.3g}' for p in found.probs)}"
            params.append((name, f"{found.mean:.6g}", f"{found.sd:.2g}", f"{mean:.4g}", f"{sd:.2g}", probs))
        errors = [(name, f"{rms:.3g}", f"{self.rms_ahead[name]:.3g}") for name, rms in self.rms.items()]
        notes = [
            textwrap.fill(note, _WIDTH, initial_indent="- ", subsequent_indent="  ") for note in self.notes
        ]
        blocks = aligned(params), aligned([("reading", "RMS of free run", "one row ahead"), *errors]), notes
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def plot_format(path: Path) -> str:
    """The format that the name of a plot's file asks for."""
    if path.suffix.lower() not in _FORMATS:
        raise InvalidValue(f"The name of a plot's file must end in {', '.join(_FORMATS)}, but it is {path}.")
    return path.suffix.lower()[1:]
