"""An experiment's table, from its jobs as they stand."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from api.resources import Reply
from model_core.training.comparison import Outcome, conclude, judge
from workers.store.tables import UNFINISHED, Event, Experiment, Job, Json, Status

CSV_COLUMNS = [
    *("label", "runs", "val_loss", "sd", "low", "high"),
    *("parameters", "characters_per_second", "verdict"),
]


@dataclass(frozen=True, kw_only=True)
class Result(Outcome):
    label: str
    setting: Json
    parameters: int | None
    characters_per_second: float | None
    jobs: list[str]
    errors: list[str]


class ExperimentReply(Reply):
    name: str
    dataset: str
    seeds: int
    status: Status
    jobs_total: int
    jobs_ended: int
    results: list[Result]
    conclusion: str


def label(setting: Json) -> str:
    return ", ".join(f"{field}={value}" for field, value in setting.items())


def describe(session: Session, experiment: Experiment) -> ExperimentReply:
    ours = Job.experiment == experiment.id
    query = select(Job).where(ours).order_by(Job.id).execution_options(populate_existing=True)
    jobs = session.scalars(query).all()
    losses = {j.id: j.val_loss for j in jobs if j.status == "succeeded" and j.val_loss is not None}
    arms, scored = defaultdict(list), defaultdict(list)
    for job in jobs:
        arms[job.setting].append(job)
        if job.id in losses:
            scored[job.setting].append(job)
    speed = func.avg(Event.data["characters_per_second"].as_float())
    finished = select(Job.id).where(ours, Job.status == "succeeded")
    metrics = select(Event.job, speed).where(Event.job.in_(finished), Event.kind == "metrics")
    speeds = dict(session.execute(metrics.group_by(Event.job)).all())

    labels = [label(setting) for setting in experiment.settings]
    outcomes = judge([[losses[job.id] for job in scored[arm]] for arm in range(len(labels))])
    results = [
        Result(
            **asdict(outcome),
            label=labels[arm],
            setting=experiment.settings[arm],
            parameters=arms[arm][0].parameters if arms[arm] else None,
            characters_per_second=fmean(speeds[j.id] for j in scored[arm]) if scored[arm] else None,
            jobs=[job.id for job in arms[arm]],
            errors=[job.error for job in arms[arm] if job.error],
        )
        for arm, outcome in enumerate(outcomes)
    ]
    return ExperimentReply(
        id=experiment.id,
        created_at=experiment.created_at,
        name=experiment.name,
        dataset=experiment.dataset,
        seeds=experiment.seeds,
        status=_status(jobs),
        jobs_total=len(jobs),
        jobs_ended=sum(job.status not in UNFINISHED for job in jobs),
        results=sorted(results, key=lambda result: (result.val_loss is None, result.val_loss)),
        conclusion=conclude(labels, outcomes),
    )


def _status(jobs: Sequence[Job]) -> Status:
    """An experiment has failed only if all of its jobs have."""
    present = {job.status for job in jobs}
    if "queued" in present and len(present) > 1:
        return "running"
    order: list[Status] = ["running", "queued", "paused", "cancelled", "succeeded"]
    return next((status for status in order if status in present), "failed")


def as_csv(reply: ExperimentReply) -> str:
    """A label begins with the name of a known field, so no cell can be a formula."""
    file = io.StringIO()
    writer = csv.DictWriter(file, CSV_COLUMNS, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(map(asdict, reply.results))
    return file.getvalue()
