"""For a container's health check: exits with 0 if a worker on this host is alive."""

import socket
import sys

from workers import jobs
from workers.settings import Settings
from workers.store.store import Store

if __name__ == "__main__":
    with Store(Settings()).transaction() as session:
        sys.exit(socket.gethostname() not in {worker.host for worker in jobs.live_workers(session)})
