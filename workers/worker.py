"""One worker: a Celery consumer that trains jobs, and a pulse that keeps the books."""

import logging
import socket
from collections.abc import Callable
from threading import Event, Lock, Thread

from sqlalchemy import delete

from workers import jobs
from workers.broker import consume, make_celery, wake_worker
from workers.lease import Lease
from workers.settings import Settings
from workers.store.database import Now
from workers.store.store import SWEEP_SECONDS, Store
from workers.store.tables import Heartbeat, new_id
from workers.trainer_process import TrainerProcess

PULSE_SECONDS = 1
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.id = new_id("worker")
        self.trainer = TrainerProcess()
        self.store = Store(settings, jobs.IDLE_SECONDS)
        self.stall_seconds = settings.stall_seconds
        self.celery = make_celery(settings)
        self.hardware = self.trainer.hardware()
        self.lease: Lease | None = None
        self.closing = False
        self.closed = Event()
        self._training = Lock()

    def run(self) -> None:
        """Until a signal to end, on which the running job is saved and handed back."""
        pulse = self._every(PULSE_SECONDS, self._keep_books)
        # Apart from the books, since these block for as long as the broker or storage is away.
        self._every(PULSE_SECONDS, self._replace_wake_up)
        self._every(SWEEP_SECONDS, self.store.sweep)
        try:
            consume(self.celery, self.id, self._wake, self._begin_closing)
        finally:
            self._begin_closing()
            with self._training:
                self.closed.set()
                self.trainer.close()
            pulse.join()
            with self.store.transaction() as session:
                session.execute(delete(Heartbeat).where(Heartbeat.id == self.id))

    def _begin_closing(self) -> None:
        self.closing = True
        if lease := self.lease:
            self.trainer.stop(lease)

    def _wake(self) -> None:
        with self._training:
            self._train_all()

    def _train_all(self) -> None:
        while not self.closing:
            with self.store.transaction() as session:
                claimed = jobs.claim(session, self.hardware)
            if not claimed:
                return
            if not self.trainer.alive:
                self.trainer = TrainerProcess()
            self.lease = lease = Lease(self.store, *claimed)
            log.info("%s: training", lease.job)
            try:
                cause = self.trainer.train(lease, self.stall_seconds)
            finally:
                self.lease = None
            if cause:
                log.warning("%s: %s", lease.job, cause)
                with self.store.transaction() as session:
                    jobs.crash(session, lease.held, cause)
            log.info("%s: let go", lease.job)

    def _every(self, seconds: float, chore: Callable[[], None]) -> Thread:
        def repeat() -> None:
            while not self.closed.is_set():
                try:
                    chore()
                except Exception as error:
                    log.warning("Will try again: %s", error)
                self.closed.wait(seconds)

        thread = Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def _keep_books(self) -> None:
        # Renew first: after a laptop's sleep, the lease that has expired is this worker's own.
        lease = self.lease
        if lease and (not lease.renew() or self.closing):
            self.trainer.stop(lease)
        with self.store.transaction() as session:
            stale = (Heartbeat.id == self.id) | (Heartbeat.alive_until < Now())
            session.execute(delete(Heartbeat).where(stale))
            facts = {"host": socket.gethostname(), "hardware": self.hardware.model_dump()}
            until, job = Now() + jobs.LEASE_SECONDS, lease and lease.job
            session.add(Heartbeat(id=self.id, job=job, alive_until=until, **facts))
        with self.store.transaction() as session:
            jobs.requeue_expired(session)

    def _replace_wake_up(self) -> None:
        if self.lease or self.closing:
            return
        with self.store.transaction() as session:
            waiting = session.scalar(jobs.next_for(self.hardware))
        if waiting and not wake_worker(self.celery):
            self._wake()
