"""What the routes share."""

from functools import lru_cache
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request
from sqlalchemy import select

from api.engine import LOADED_MODELS, Engine
from api.metrics import Metrics
from model_core.text.copying import CopyFinder
from workers.broker import make_celery
from workers.settings import Settings
from workers.store.store import Store
from workers.store.tables import Checkpoint


class Services:
    def __init__(self, settings: Settings) -> None:
        self.store = store = Store(settings)
        self.celery = make_celery(settings)
        self.engine = Engine(store.weights, settings.path("graphs"))
        self.metrics = Metrics(store, self.engine)
        self.copy_finder = lru_cache(LOADED_MODELS)(lambda id: CopyFinder(store.corpus(id)))
        # Threads of their own, so that heavy work never starves the light routes of one.
        self.model_threads = CapacityLimiter(2)
        self.ingest_threads = CapacityLimiter(2)

    def free_space(self) -> None:
        """After a deletion of jobs or checkpoints."""
        with self.store.transaction() as session:
            loaded = Checkpoint.id.in_(list(self.engine.models))
            kept = set(session.scalars(select(Checkpoint.id).where(loaded)))
        self.engine.forget(kept.__contains__)
        self.store.collect()


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
