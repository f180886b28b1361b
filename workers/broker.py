"""Celery, which carries one message: there may be work."""

import logging
import os
import signal
import warnings
from collections.abc import Callable

from celery import Celery
from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down
from kombu.transport.sqlalchemy import Transport as SqlTransport
from sqlalchemy import URL

from workers.settings import Settings

WAKE = "charloom.wake"
# By default, a sender would wait for ever on a Redis that has frozen.
REDIS_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 5, "max_retries": 0}
log = logging.getLogger(__name__)


def make_celery(settings: Settings) -> Celery:
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # meant for another program, and they would outrank our settings
    # kombu never deletes delivered rows, so its SQLite transport gets a file of its own.
    own = URL.create("sqlite", database=str(settings.path("broker.db")))
    url = settings.broker_url or f"sqla+{own}"
    SqlTransport.polling_interval = 0.1  # refused as a transport option
    app = Celery("charloom", broker=url, set_as_current=False)
    app.conf.update(
        task_default_queue="charloom",
        task_ignore_result=True,
        # Late acknowledgement with a prefetch of one: a busy worker takes no other's wake-up.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options=REDIS_OPTIONS if url.startswith("redis") else {},
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def wake_worker(app: Celery) -> bool:
    """Whether the broker took the message."""
    try:
        app.send_task(WAKE, retry=False)
    except Exception as error:
        log.warning("The broker is away, so workers must find jobs by themselves: %s", error)
        return False
    return True


def consume(
    app: Celery, name: str, on_wake: Callable[[], None], on_closing: Callable[[], None]
) -> None:
    """Until a signal asks for an end, and `on_wake` has returned."""

    class Consumer(app.Worker):  # type: ignore[misc]
        def install_platform_tweaks(self, worker: object) -> None:
            """On these, Celery would restart or stop without a word to the running job."""
            nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            super().install_platform_tweaks(worker)
            orderly = signal.getsignal(signal.SIGTERM)
            signal.signal(signal.SIGQUIT, orderly)
            signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else orderly)

    app.task(on_wake, name=WAKE, shared=False)
    worker_shutting_down.connect(lambda **_: on_closing(), weak=False)
    # Celery warns of running as root for fear of pickle, which is not accepted here.
    warnings.simplefilter("ignore", SecurityWarning)
    Consumer(
        hostname=name,
        pool="threads",  # solo would send no heartbeat while it is busy
        concurrency=1,
        quiet=True,
        loglevel=logging.getLogger().level,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
