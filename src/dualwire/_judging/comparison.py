"""Results on the same draws, and what follows from them in plain words."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from dualwire._base.errors import listing, unknown_name
from dualwire._base.text import aligned
from dualwire._distributions import Distribution
from dualwire._plant.plant import Plant
from dualwire._trials.results import Evaluation, standard_error
from dualwire._trials.training import Training

ABOUT = {
    "controller": "The trained controller.",
    "fixed": "Designed for the prior's mean, and never adapts.",
    "adaptive": "Acts on the running estimate as if it were true, and never probes.",
    "oracle": "Is told the unknowns. It is trained too, so it is a guide and not a proven bound.",
    "lqg": "The optimal linear law for the plant linearised at the prior's mean, on filtered states.",
}
_SIGNIFICANT = 3.0
"""The standard errors beyond which a difference is not chance."""
_SLIGHT, _LARGE, _FALLING = 0.02, 0.1, 0.15
"""Shares of a cost: a gap worth a mention, one that condemns, and a fall late in training."""
_LITTLE_EFFORT = 0.5
_UNDERTRAINED = "It is undertrained"
_MANY_FAILURES = 0.05
_VAST = 10
"""An episode stands out if it costs this many times what could be expected of it."""


class Gap(NamedTuple):
    """The mean of one contender's cost less another's, episode by episode, and its standard error."""

    mean: float
    """Positive where the first is dearer."""
    stderr: float
    """That of the paired differences."""

    @classmethod
    def between(cls, one: Evaluation, other: Evaluation) -> Gap:
        """How much more `one` costs than `other`, on the same draws."""
        with np.errstate(all="ignore"):
            differences = one.costs - other.costs
            return cls(float(differences.mean()), standard_error(differences))

    @property
    def significant(self) -> bool:
        """Whether the gap is beyond what chance would give."""
        return abs(self.mean) > _SIGNIFICANT * self.stderr

    def __str__(self) -> str:
        return with_error(self.mean, self.stderr, "+")


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Whether the simulation speaks for the controller."""

    level: Literal["good", "doubtful", "poor"]
    """The verdict in a word."""
    headline: str
    """The verdict in a sentence."""
    reasons: tuple[str, ...]
    """What it rests on, and then any rare episodes that cost vastly more than the rest."""

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons])


class Comparison(Mapping[str, Evaluation]):
    """What `compare` and `report` return: a read-only mapping from names to `Evaluation`s.

    The names are "controller", "fixed", "adaptive", "oracle" and, where it exists, "lqg". So
    `comparison["oracle"].cost` is the oracle's mean cost. Print it for the table, findings and verdict.
    """

    def __init__(
        self,
        results: dict[str, Evaluation],
        plant: Plant,
        training: Training,
        least: float,
        trained_on: Plant | None,
    ) -> None:
        """Not for users, who call `compare`. `trained_on` is given if it is another plant."""
        self.plant = plant
        """The plant on which all were run."""
        self._results, self._training, self._least = results, training, least
        self._as_trained, self._priors = trained_on is None, (trained_on or plant).params

    def __getitem__(self, name: str) -> Evaluation:
        if name not in self._results:
            raise unknown_name("result", name, self._results)
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def gap(self, name: str, other: str = "controller") -> Gap:
        """How much more `name` costs than `other`. The error is that of the paired differences."""
        return Gap.between(self[name], self[other])

    def broken(self, name: str) -> list[str]:
        """The constraints that `name` breaks more often than the plant's `risk` allows."""
        return [each for each, share in self[name].violations.items() if share > self.plant.risk]

    @property
    def findings(self) -> tuple[str, ...]:
        """What adapting gained, what probing gained, and what not knowing still costs.

        A further finding says why a cheaper baseline does not count, if it breaks a constraint.
        """
        probing, ahead = self._step("Probing", "adaptive"), self.gap("oracle")
        if ahead.significant and ahead.mean > _SLIGHT * self._size(self["oracle"].cost):
            probing = (
                "Probing cannot be priced: the controller beats even the oracle, so the baselines are weak."
            )
        if not any(
            isinstance(prior, Distribution) for prior in (*self.plant.params.values(), *self._priors.values())
        ):
            return ("No param is unknown, so there is nothing to adapt to.", probing, *self._disqualified())
        return (
            self._step("Adapting", "fixed", "adaptive"),
            probing,
            self._step("Not knowing", self._best_untold(), "oracle"),
            *self._disqualified(),
        )

    @property
    def verdict(self) -> Verdict:
        """A judgement from the costs, failures and breaches, and from how training went."""
        faults = [*self._safety(), *self._rivalry()]
        if sign := self._schooling():
            said = any(reason.startswith(_UNDERTRAINED) for _, reason in faults)
            faults.append((False, f"{sign.capitalize()}." if said else f"It may be undertrained: {sign}."))
        faults.sort(key=lambda fault: not fault[0])
        reasons = (*(reason for _, reason in faults), *self._outliers())
        if any(grave for grave, _ in faults):
            return Verdict("poor", "Do not use this controller yet.", reasons)
        if faults:
            return Verdict("doubtful", "Look closer before you use this controller.", reasons)
        count, kept = self["controller"].episodes, []
        kept += ["none failed"] * bool(self.plant.limits)
        kept += ["each constraint was kept within the risk"] * bool(self.plant.constraints)
        kept += [f"no usable baseline was clearly cheaper by {_SLIGHT:.0%} or more"]
        summary = f"In {count:,} episodes, {', '.join(kept[:-1])}{' and ' * (len(kept) > 1)}{kept[-1]}."
        return Verdict("good", "This controller does well in simulation.", (summary, *reasons))

    def table(self) -> list[list[str]]:
        """The figures as text, with the headings in the first row."""
        names = self.plant.equations.constraint_names
        rows = [["", "cost", "beside the controller", *["episodes failed"] * bool(self.plant.limits)]]
        rows[0] += [f"{name!r} broken" for name in names]
        for name, found in self.items():
            failures = [f"{found.failure_rate:.1%}"] * bool(self.plant.limits)
            gap = "" if name == "controller" else str(self.gap(name))
            shares = [f"{share:.2%}" for share in found.violations.values()]
            rows.append([name, with_error(found.cost, found.stderr), gap, *failures, *shares])
        return rows

    def __repr__(self) -> str:
        return "\n".join([*aligned(self.table()), "", *self.findings, "", str(self.verdict)])

    def _size(self, cost: float) -> float:
        """What a share of `cost` is taken of. A constant in the cost must not hide a difference."""
        return min(abs(cost), abs(cost - self._least)) or math.inf

    def _usable(self, name: str) -> bool:
        """Whether `name` holds the plant, and keeps every constraint that the controller keeps."""
        return math.isfinite(self[name].cost) and set(self.broken(name)) <= set(self.broken("controller"))

    def _best_untold(self) -> str:
        """The better of the two that learn the unknowns. What the other pays beyond it is avoidable."""
        usable = [name for name in ("controller", "adaptive") if self._usable(name)]
        return min(usable, key=lambda name: (len(self.broken(name)), self[name].cost), default="controller")

    def _disqualified(self) -> Iterator[str]:
        """Baselines that are clearly cheaper than the controller, but break a constraint that it keeps."""
        for name, found in self.items():
            broken = [each for each in self.broken(name) if each not in self.broken("controller")]
            gap = self.gap("controller", name)
            if (
                name != "oracle"
                and broken
                and gap.significant
                and gap.mean > _SLIGHT * self._size(found.cost)
            ):
                breaches = " and ".join(f"{each!r} on {_percent(found.violations[each])}" for each in broken)
                yield (
                    f"The {_title(name).removeprefix('the ')} pays {with_error(*gap)} less than the "
                    f"controller, but does not count: it breaks {breaches} of decisions, and the risk is "
                    f"{_percent(self.plant.risk)}."
                )

    def _step(self, subject: str, before: str, after: str = "controller") -> str:
        """One finding: the change in cost from `before` to `after`."""
        gap, names = self.gap(before, after), {name: _title(name) for name in (before, after)}
        for name in names:
            if not math.isfinite(self[name].cost):
                return f"{subject} cannot be priced: the plant runs away under {names[name]}."
        amount = with_error(abs(gap.mean), gap.stderr)
        share = abs(gap.mean) / (abs(self[before].cost) or math.inf)
        if not gap.significant and abs(gap.mean) > _LARGE * self._size(
            min(self[name].cost for name in names)
        ):
            text = f"{subject} cannot be priced: a few episodes decide the difference of {amount}."
        elif not gap.significant or abs(gap.mean) < 0.005 * self._size(self[before].cost):
            text = f"{subject} makes no clear difference: {names[after]} is level with {names[before]}."
        elif gap.mean > 0:
            verb = "still costs" if after == "oracle" else "gains"
            text = (
                f"{subject} {verb} {amount}: {names[after]} pays {_percent(share)} less than {names[before]}."
            )
        else:
            verb = "costs nothing that shows" if after == "oracle" else "gains nothing"
            text = f"{subject} {verb}: {names[after]} pays {amount} more than {names[before]}."
        careless = [name for name in names if self.broken(name)]
        return text + "".join(
            f" But {names[name]} breaks {listing(self.broken(name))} more often than the risk allows."
            for name in careless
        )

    def _safety(self) -> Iterator[tuple[bool, str]]:
        """Faults, each with whether it is grave."""
        found, plant = self["controller"], self.plant
        if not math.isfinite(found.cost):
            yield True, "The plant runs away under it: the cost is not finite."
        if found.failure_rate:
            grave = found.failure_rate > _MANY_FAILURES and plant.failure_cost is None
            yield grave, f"It leaves the limits in {_percent(found.failure_rate)} of episodes."
        for fault in self._training.faults:
            # These episodes judge failures and breaches, but training also saw failures past the horizon.
            later = self._as_trained and not found.failure_rate
            if "constraint" not in fault and ("limits" not in fault or later):
                yield "runs away" in fault, f"In training's closing check, {fault}."
        for name in self.broken("controller"):
            share = found.violations[name]
            breach = f"It breaks {name!r} on {_percent(share)} of decisions"
            yield share > 2 * plant.risk, f"{breach}, and the risk is {_percent(plant.risk)}."

    def _rivalry(self) -> Iterator[tuple[bool, str]]:
        """The cheapest baseline that could be used in the controller's place, if it is clearly cheaper."""
        usable = [name for name in self if name not in ("controller", "oracle") and self._usable(name)]
        if not usable:
            return
        best = min(usable, key=lambda name: self[name].cost)
        gap, size = self.gap("controller", best), self._size(self[best].cost)
        costs = f"it pays {self['controller'].cost:.4g}, and {_title(best)} only {self[best].cost:.4g}"
        if not gap.significant and gap.mean > _LARGE * size:
            yield False, f"It may have rare but very costly episodes: {costs}."
        elif gap.significant and gap.mean > _SLIGHT * size:
            yield (
                gap.mean > _LARGE * size,
                f"{_UNDERTRAINED}: {costs}. Train with a larger effort."
                if self._as_trained
                else f"On this changed plant {costs}. Train on a prior that covers the change.",
            )

    def _schooling(self) -> str | None:
        """A sign in the training itself that more would help, which no baseline need show."""
        training = self._training
        if training.effort < _LITTLE_EFFORT:
            return f"it had {_percent(training.effort)} of the default effort"
        # Not the cheapest trials: early ones are cheap if they break the constraints.
        if earlier := [cost for steps, cost, _ in training.curve if 0 < steps <= 0.7 * training.steps]:
            last = training.curve[-1][1]
            if earlier[-1] - last > _FALLING * self._size(last):
                return "its cost was still falling fast in the last third of training"
        return None

    @np.errstate(all="ignore")
    def _outliers(self) -> Iterator[str]:
        """Rare episodes whose cost neither the draw nor the oracle's usual lead explains."""
        found, oracle = self["controller"], self["oracle"]
        floor = min(self._least, found.costs.min(), oracle.costs.min())
        own, told = found.costs - floor, oracle.costs - floor
        lead = np.fmax(own.mean() / told.mean(), 1.0)
        (rare,) = np.nonzero(own > _VAST * np.fmax(own.mean(), lead * told))
        if len(rare):
            worst = rare[own[rare].argmax()]
            paid, theirs, mean = (
                with_error(cost, math.nan) for cost in (found.costs[worst], oracle.costs[worst], found.cost)
            )
            yield (
                f"{len(rare):,} of the {found.episodes:,} episodes cost vastly more than the rest: the "
                f"controller pays {paid} in episode {worst}, against its mean of {mean} and the oracle's "
                f"{theirs} on that draw."
            )


def with_error(value: float, stderr: float, sign: str = "") -> str:
    """A figure, and its standard error if that is known. No digit is finer than the error's second."""
    if not math.isfinite(value):
        return "not finite"
    error = f" ± {float(f'{stderr:.2g}'):g}" if math.isfinite(stderr) else ""
    if 0 < stderr < math.inf:
        value = round(value, 1 - math.floor(math.log10(stderr)))
    return f"{float(f'{value:.4g}'):{sign}g}{error}"


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def _title(name: str) -> str:
    return f"the {name}" if name in ("controller", "oracle") else f"the {name.replace('lqg', 'LQG')} baseline"
