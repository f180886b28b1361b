"""What the routes share."""

from functools import lru_cache
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from model_core.checkpoint import Checkpoint
from model_core.text.copying import CopyFinder
from workers.broker import make_celery
from workers.settings import Settings
from workers.store.store import Store

LOADED_MODELS = 8


class Services:
    def __init__(self, settings: Settings) -> None:
        self.store = store = Store(settings)
        self.celery = make_celery(settings)
        self.model = lru_cache(LOADED_MODELS)(lambda id: Checkpoint.load(store.weights(id)))
        self.copy_finder = lru_cache(LOADED_MODELS)(lambda id: CopyFinder(store.corpus(id)))
        # Threads of their own, so that heavy work never starves the light routes of one.
        self.model_threads = CapacityLimiter(2)
        self.ingest_threads = CapacityLimiter(2)
        self.closing = False  # tells open streams to end, or they would hold up the shutdown


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
