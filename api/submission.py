"""From a request to the row of a job, refusing whatever could not train."""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import torch
from pydantic import BaseModel, create_model
from sqlalchemy import select
from sqlalchemy.orm import Session

from api.errors import ApiError
from api.resources import Name, find, find_checkpoint
from model_core.checkpoint import Header
from model_core.config import Fields, JobConfig, ModelConfig, Preset, Strict, TrainingConfig
from model_core.device import cores, describe
from model_core.sizes import count_parameters
from model_core.text.split import check_split
from model_core.text.vocabulary import Vocabulary
from model_core.training.presets import resolve
from workers import jobs
from workers.store.store import Store
from workers.store.tables import Checkpoint, Dataset, Job, new_id


def _all_optional(config: type[BaseModel], name: str) -> type[Strict]:
    fields: dict[str, Any] = {
        key: (field.rebuild_annotation() | None, None) for key, field in config.model_fields.items()
    }
    return create_model(name, __base__=Strict, **fields)


if TYPE_CHECKING:
    ModelOverrides = Strict
    TrainingOverrides = Strict
else:
    ModelOverrides = _all_optional(ModelConfig, "ModelOverrides")
    TrainingOverrides = _all_optional(TrainingConfig, "TrainingOverrides")


class JobRequest(Strict):
    dataset: str
    validation_dataset: str | None = None
    init_from: str | None = None
    name: Name | None = None
    preset: Preset | None = None
    model: ModelOverrides | None = None
    training: TrainingOverrides | None = None


def given(overrides: Strict | None) -> Fields:
    return overrides.model_dump(exclude_none=True) if overrides else {}


def check_queue(session: Session, more: int) -> None:
    if jobs.count_queued(session) + more > jobs.MAX_QUEUED:
        raise ApiError(429, f"The queue holds at most {jobs.MAX_QUEUED:,} jobs.")


def hold_inputs(session: Session, job: Job) -> None:
    """For a job that has just been queued: refuse it if what it needs has been deleted."""
    find(session, Dataset, job.dataset, "dataset", hold=True)
    if job.validation_dataset:
        find(session, Dataset, job.validation_dataset, "validation_dataset", hold=True)
    own = select(Checkpoint.id).filter_by(job=job.id, resumable=True)
    if job.init_from and not session.scalar(own):
        find(session, Checkpoint, job.init_from, "init_from", hold=True)


class Submission:
    """The data and the starting weights of a request, from which jobs can be made."""

    def __init__(self, request: JobRequest, session: Session, store: Store) -> None:
        self.request, self.workers = request, jobs.live_hardware(session)
        self.dataset = find(session, Dataset, request.dataset, "dataset")
        self.corpus = store.corpus(request.dataset)
        self.lineage = [request.dataset]
        self.validation = self.init_from = self.base = None
        if request.validation_dataset is not None:
            find(session, Dataset, request.validation_dataset, "validation_dataset")
            self.validation = store.corpus(request.validation_dataset)
        if request.init_from is not None:
            checkpoint = find_checkpoint(session, request.init_from, "init_from")
            self.init_from, self.base = checkpoint.id, Header.read(store.weights(checkpoint.id))
            self.lineage += checkpoint.lineage
        inherited = self.base.vocabulary if self.base else None
        self.vocabulary = Vocabulary.of(self.corpus.summary, inherited)
        # It reads every record's hash, and an experiment resolves many configurations.
        self._check_split = cache(partial(check_split, self.corpus, validation=self.validation))

    def resolve(self, preset: Preset | None, model: Fields, training: Fields) -> JobConfig:
        kind, count = training.get("device"), training.get("devices", 1)
        able = [hardware for hardware in self.workers if hardware.suits(kind, count)]
        if not able and kind in (None, "cpu"):  # a worker may be about to start on this machine
            able = [describe(torch.device("cpu"), cores())]
        fastest = max(able, key=lambda hardware: hardware.speed, default=None)
        config = resolve(self.corpus, preset, model, training, self.base, fastest)
        self._check_split(config.training.validation_fraction)
        return config

    def job(self, config: JobConfig) -> Job:
        return Job(
            id=new_id("job"),
            name=self.request.name or self.dataset.name,
            dataset=self.dataset.id,
            unit=self.dataset.unit,
            validation_dataset=self.request.validation_dataset,
            init_from=self.init_from,
            lineage=list(dict.fromkeys(self.lineage)),
            config=config.model_dump(),
            device_kind=config.training.device,
            devices=config.training.devices,
            parameters=count_parameters(config.model, self.vocabulary.size),
        )
