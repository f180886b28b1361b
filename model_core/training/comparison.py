"""Making a comparison fair, and reading its result."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from model_core.config import BUDGETS, Fields, JobConfig
from model_core.nn.feed_forward import GATED

DEFAULT_STEPS = 300
CONFIDENCE = 0.95
Verdict = Literal["best", "within noise", "worse", "untested"]


def fair_configs(
    resolve: Callable[[Fields], JobConfig],
    common: Fields,
    settings: list[Fields],
    equal_parameters: bool = True,
) -> list[JobConfig]:
    """A configuration for each setting, alike in whatever the settings leave open."""
    arms = [common | setting for setting in settings]
    for fields in arms:
        if not fields.keys() & set(BUDGETS):
            fields["steps"] = DEFAULT_STEPS
    drafts = [resolve(fields) for fields in arms]

    unroll = max(draft.training.unroll for draft in drafts)
    mixed = len({draft.model.feed_forward in GATED for draft in drafts}) > 1
    for fields, setting, draft in zip(arms, settings, drafts, strict=True):
        # `bptt` reads several segments a step; the others must then see the same batches.
        if draft.model.has_memory:
            fields.setdefault("unroll", unroll)
        gated = draft.model.feed_forward in GATED
        if equal_parameters and mixed and gated and "ff_width" not in setting:
            fields["ff_width"] = max(round(draft.model.ff_width * 2 / 3), 1)
    return [resolve(fields) for fields in arms]


@dataclass(frozen=True)
class Outcome:
    runs: int
    val_loss: float | None = None  # the mean
    sd: float | None = None
    low: float | None = None  # the ends of the mean's confidence interval
    high: float | None = None
    verdict: Verdict | None = None


def judge(losses: Sequence[Sequence[float]]) -> list[Outcome]:
    """Each setting's losses against the lowest mean, by Tukey's test.

    It allows for the best having been picked from many, which a plain t-test would not.
    """
    groups = [group for group in losses if group]
    if not groups:
        return [Outcome(0)] * len(losses)
    best = min(groups, key=statistics.fmean)
    freedom = sum(len(group) - 1 for group in groups)
    squares = sum(statistics.pvariance(group) * len(group) for group in groups)

    def verdict(group: Sequence[float]) -> Verdict:
        if group is best:
            return "best"
        if not freedom:
            return "untested"
        error = (squares / freedom / 2 * (1 / len(group) + 1 / len(best))) ** 0.5
        gap = statistics.fmean(group) - statistics.fmean(best)
        return "worse" if gap > _critical_range(len(groups), freedom) * error else "within noise"

    def outcome(group: Sequence[float]) -> Outcome:
        if len(group) < 2:
            return Outcome(1, group[0], verdict=verdict(group)) if group else Outcome(0)
        mean, sd = statistics.fmean(group), statistics.stdev(group)
        # The range of two means is Student's t times the root of 2.
        margin = _critical_range(2, len(group) - 1) * sd / (2 * len(group)) ** 0.5
        return Outcome(len(group), mean, sd, mean - margin, mean + margin, verdict(group))

    return [outcome(group) for group in losses]


def conclude(labels: Sequence[str], outcomes: Sequence[Outcome]) -> str:
    def named(verdict: Verdict) -> str:
        pairs = zip(labels, outcomes, strict=True)
        return "; ".join(label for label, outcome in pairs if outcome.verdict == verdict)

    lowest = f"The lowest loss is that of {named('best')}."
    if sum(outcome.runs > 0 for outcome in outcomes) < 2:
        return "Fewer than two settings have a result."
    if named("untested"):
        return f"{lowest} One run each cannot tell a difference from noise: use more seeds."
    if not named("worse"):
        return f"{lowest} Every difference from it is within noise."
    if not named("within noise"):
        return f"{lowest} Every other setting is worse by more than noise."
    return f"{lowest} Within noise of it: {named('within noise')}. The rest are worse."


@cache
def _critical_range(groups: int, freedom: int) -> float:
    from scipy.stats import studentized_range  # slow to import, and seldom needed

    return float(studentized_range.ppf(CONFIDENCE, groups, freedom))
