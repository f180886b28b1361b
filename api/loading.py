"""From a checkpoint's id in a request to a model that is ready."""

from typing import NamedTuple

from sqlalchemy import select

from api.loaded import Loaded
from api.resources import find_checkpoint
from api.services import Services
from model_core.sampling.generation import Generation, GenerationOptions
from model_core.text.copying import CopyFinder
from workers.store.tables import Checkpoint, Dataset


class Ready(NamedTuple):
    row: Checkpoint
    model: Loaded
    sources: list[CopyFinder]  # the datasets that it has learnt from

    def generation(self, options: GenerationOptions) -> Generation:
        return Generation(self.model.checkpoint, options, self.sources, len(self.model.decoders))


def load(services: Services, id: str, param: str = "checkpoint", sources: bool = False) -> Ready:
    stored: list[str] = []
    with services.store.transaction() as session:
        row = find_checkpoint(session, id, param)
        if sources and row.lineage:
            stored = list(session.scalars(select(Dataset.id).where(Dataset.id.in_(row.lineage))))
    # Without the job's own dataset, calling anything new would be a guess.
    usable = stored if stored and row.lineage[0] in stored else []
    return Ready(row, services.engine.model(row.id), list(map(services.copy_finder, usable)))
