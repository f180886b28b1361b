"""Celery, which carries one message: there may be work."""

import logging

from celery import Celery
from kombu.transport.sqlalchemy import Transport as SqlTransport

from workers.settings import Settings

WAKE = "charloom.wake"
log = logging.getLogger(__name__)


def make_celery(settings: Settings) -> Celery:
    # kombu never deletes delivered rows, so its SQLite transport gets a file of its own.
    url = settings.broker_url or f"sqla+sqlite:///{settings.path('broker.db')}"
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
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def wake_worker(app: Celery) -> None:
    try:
        app.send_task(WAKE, retry=False)
    except Exception as error:
        log.warning("Could not wake a worker, which will find the job by itself: %s", error)
