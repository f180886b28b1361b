import math
from itertools import product

from fastapi import APIRouter, BackgroundTasks, Response
from pydantic import Field
from sqlalchemy import select

from api.receipts import Key, made_before
from api.resources import Page, PagingDep, find, page
from api.results import ExperimentReply, as_csv, describe, label
from api.services import ServicesDep
from api.submission import JobRequest, Submission, check_queue, given, hold_inputs
from model_core.config import Fields, JobConfig, by_section
from model_core.errors import InputError
from model_core.training.comparison import fair_configs
from workers import jobs, retention
from workers.broker import wake_worker
from workers.store.tables import Experiment, Job, new_id

router = APIRouter(prefix="/experiments", tags=["experiments"])
MAX_SETTINGS = 64
Value = bool | int | float | str


class ExperimentRequest(JobRequest):
    vary: dict[str, list[Value]] | list[dict[str, Value]] = Field(
        description="Values for each field, to try in every combination; or a list of settings."
    )
    seeds: int = Field(default=3, ge=1, le=20)
    equal_parameters: bool = True


@router.post("", status_code=201)
def create_experiment(
    request: ExperimentRequest, services: ServicesDep, later: BackgroundTasks, key: Key = None
) -> ExperimentReply:
    settings = _settings(request)
    common = given(request.model) | given(request.training) | {"preset": request.preset}
    with services.store.transaction() as session:
        check_queue(session, len(settings) * request.seeds)
        submission = Submission(request, session, services.store)

        def resolve(fields: Fields) -> JobConfig:
            preset, rest = fields["preset"], {k: v for k, v in fields.items() if k != "preset"}
            try:
                arm = JobRequest.checked(
                    {"dataset": request.dataset, "preset": preset} | by_section(rest)
                )
            except InputError as error:
                raise InputError(str(error), "vary") from None
            return submission.resolve(arm.preset, given(arm.model), given(arm.training))

        configs = fair_configs(resolve, common, settings, request.equal_parameters)
        experiment = Experiment(
            id=new_id("exp"),
            name=request.name or submission.dataset.name,
            dataset=request.dataset,
            settings=settings,
            seeds=request.seeds,
        )
        if earlier := made_before(session, key, request, experiment.id):
            return describe(session, find(session, Experiment, earlier))
        # Seed by seed, so that an unfinished experiment has something to say of every setting.
        queue = []
        for offset, (arm, config) in product(range(request.seeds), enumerate(configs)):
            seed = (config.training.seed + offset) % 2**63
            training = config.training.model_copy(update={"seed": seed})
            queue.append(job := submission.job(config.model_copy(update={"training": training})))
            job.name = f"{experiment.name}: {label(settings[arm])}, seed {seed}"
            job.experiment, job.setting = experiment.id, arm
        session.add(experiment)
        session.flush()
        for job in queue:
            jobs.enqueue(session, job)
        hold_inputs(session, queue[0])
        for _ in submission.workers:
            later.add_task(wake_worker, services.celery)
        return describe(session, experiment)


def _settings(request: ExperimentRequest) -> list[Fields]:
    vary = request.vary
    count = math.prod(map(len, vary.values())) if isinstance(vary, dict) else len(vary)
    if not 2 <= count <= MAX_SETTINGS:
        raise InputError(f"vary must give from 2 to {MAX_SETTINGS} settings.", "vary")
    if isinstance(vary, dict):
        vary = [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
    settings = [{key.rpartition(".")[2]: value for key, value in row.items()} for row in vary]
    if any("seed" in setting for setting in settings):
        raise InputError("Seeds are varied by 'seeds'.", "vary")
    if any(settings.count(setting) > 1 for setting in settings):
        raise InputError("vary gives the same setting twice.", "vary")
    return settings


@router.get("")
def list_experiments(paging: PagingDep, services: ServicesDep) -> Page[ExperimentReply]:
    with services.store.transaction() as session:
        rows, more = page(session, Experiment, paging)
        return Page(data=[describe(session, row) for row in rows], has_more=more)


@router.get("/{id}")
def read_experiment(id: str, services: ServicesDep) -> ExperimentReply:
    with services.store.transaction() as session:
        return describe(session, find(session, Experiment, id))


@router.get("/{id}/csv", response_class=Response)
def export_experiment(id: str, services: ServicesDep) -> Response:
    return Response(as_csv(read_experiment(id, services)), media_type="text/csv")


@router.post("/{id}/cancel")
def cancel_experiment(id: str, services: ServicesDep) -> ExperimentReply:
    with services.store.transaction() as session:
        experiment = find(session, Experiment, id)
        jobs.stop(session, Job.experiment == id, "cancelled")
        return describe(session, experiment)


@router.delete("/{id}", status_code=204)
def delete_experiment(id: str, services: ServicesDep) -> None:
    """With its jobs and their checkpoints."""
    with services.store.transaction() as session:
        experiment = find(session, Experiment, id)
        ours = session.scalars(select(Job.id).where(Job.experiment == id)).all()
        for job in ours:
            retention.delete_job(session, job)
        session.delete(experiment)
    services.free_space()
