"""What Prometheus is told."""

import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.engine import Engine
from workers import jobs
from workers.store.store import Store
from workers.store.tables import Job, Status


class Metrics(Collector):
    def __init__(self, store: Store, engine: Engine) -> None:
        self.store, self.engine, self.registry = store, engine, CollectorRegistry()
        self.replies = Histogram(
            "charloom_reply_seconds",
            "Time to the start of a reply.",
            ["route", "status"],
            registry=self.registry,
        )
        self.characters = Counter(
            "charloom_generated_characters", "Characters written.", registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self.store.transaction() as session:
            counts = dict(
                session.execute(select(Job.status, func.count()).group_by(Job.status)).all()
            )
            workers = len(jobs.live_workers(session))
        by_status = GaugeMetricFamily("charloom_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(Status):
            by_status.add_metric([status], counts.get(status, 0))
        yield by_status
        yield GaugeMetricFamily("charloom_workers", "Live workers.", workers)
        yield GaugeMetricFamily("charloom_streams", "Requests for text.", self.engine.requests)
        fast = [bool(model.runners) for model in list(self.engine.models.values())]
        models = GaugeMetricFamily("charloom_models", "Loaded checkpoints.", labels=["runtime"])
        models.add_metric(["onnx"], fast.count(True))
        models.add_metric(["pytorch"], fast.count(False))
        yield models


class Timing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("endpoint"), "__name__", "other")
                seconds = time.perf_counter() - began
                self.metrics.replies.labels(route, message["status"]).observe(seconds)
            await send(message)

        await self.app(scope, receive, timed)
