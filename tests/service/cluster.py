"""An API and workers as processes of their own, and the faults that can befall them."""

import resource
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, PIPE

import httpx
import psutil
from safetensors.numpy import load

from tests.service.processes import CHARLOOM, TINY, Service, eventually
from tests.service.servers import Postgres, Redis
from tests.texts import prose
from workers.broker import make_celery, wake_worker
from workers.settings import Settings

MODEL = TINY | {"dropout": 0.1, "compressed_memory": 8}
TRAINING = {"steps": 600, "checkpoint_every": 40, "metrics_every": 10, "sample_every": 10**6}
ANYWHERE = [
    *("kill_trainer", "kill_while_saving", "kill_worker", "stop_worker", "freeze_worker"),
    *("kill_api", "send_duplicates", "fill_disk", "pause_and_resume"),
]
WITH_SERVERS = ["flush_redis", "restart_redis", "restart_database"]


class Cluster:
    def __init__(self, home, servers, workers=2, **settings):
        self.home, self.servers, self.size, self.settings = home, servers, workers, settings

    def __enter__(self):
        with ExitStack() as stack:
            if self.servers:
                self.redis, self.postgres = map(stack.enter_context, (Redis(), Postgres()))
                urls = {"broker_url": self.redis.url, "database_url": self.postgres.new_database()}
                self.settings |= urls
            self.api, self.workers = Service(self.home, "serve", **self.settings), []
            stack.callback(self._end_workers)
            for _ in range(self.size):
                self.add_worker()
            stack.enter_context(self.api)
            eventually(lambda: len(self.api.get("/workers")["data"]) == self.size)
            self.dataset = self.api.upload(prose())["id"]
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def add_worker(self):
        self.workers.append(
            psutil.Popen(
                [CHARLOOM, "worker", "--child"], env=self.api.env, stdin=PIPE, stdout=DEVNULL
            )
        )

    def _end_workers(self):
        for worker in self.workers:
            with suppress(psutil.NoSuchProcess), worker:
                for process in (*worker.children(recursive=True), worker):
                    process.kill()

    def submit(self, **training):
        return self.api.submit(self.dataset, "compressive", MODEL, **TRAINING | training)

    def job(self, id):
        """None while the service cannot say."""
        with suppress(httpx.TransportError):
            reply = self.api.http.get(f"/jobs/{id}")
            return reply.json() if reply.is_success else None

    def await_progress(self, job):
        """Until it has saved further steps, or succeeded."""

        def saved():
            reply = self.api.http.get(f"/jobs/{job}/checkpoints")
            return reply.is_success and max([1] + [c["step"] for c in reply.json()["data"]])

        def moved():
            state = self.job(job) or {"status": ""}
            assert state["status"] != "failed", state["error"]
            return state["status"] == "succeeded" or saved() > before

        before = eventually(saved)
        eventually(moved)

    def outcome(self, job):
        """The last weights; and no step was reported twice."""
        eventually(lambda: (self.job(job) or {}).get("status") in ("succeeded", "failed"))
        self.api.finish(job)
        steps = [data["step"] for _, name, data in self.api.events(job) if name == "metrics"]
        assert steps == sorted(set(steps))
        file = self.api.http.get(f"/checkpoints/{self.api.checkpoints(job)[-1]['id']}/file")
        return {name: array.tobytes() for name, array in load(file.content).items()}

    def busy(self):
        """The worker whose trainer has a dataset open, and that trainer; any, if none has."""
        pairs = [(worker, child) for worker in self.workers for child in worker.children()]
        for worker, trainer in pairs:
            with suppress(psutil.Error):
                if any("/datasets/" in mapped.path for mapped in trainer.memory_maps()):
                    return worker, trainer
        return pairs[0]

    def _replace(self, worker):
        with worker:
            self.workers.remove(worker)
        self.add_worker()

    def kill_trainer(self, job):
        self.busy()[1].kill()

    def kill_while_saving(self, job):
        trainer, deadline = self.busy()[1], time.monotonic() + 3
        while not any((self.home / "blobs/drafts").iterdir()) and time.monotonic() < deadline:
            pass
        trainer.kill()

    def kill_worker(self, job):
        (worker := self.busy()[0]).kill()
        self._replace(worker)

    def stop_worker(self, job):
        (worker := self.busy()[0]).terminate()
        worker.wait(30)
        self._replace(worker)

    def freeze_worker(self, job):
        """Until its lease has run out and another worker has had time to take over."""
        frozen = self.busy()
        for process in frozen:
            process.send_signal(signal.SIGSTOP)
        time.sleep(13)
        for process in frozen:
            process.send_signal(signal.SIGCONT)

    def kill_api(self, job):
        self.api.process.kill()
        self.api.process.wait()
        self.api.__exit__()
        self.api.__enter__()

    def send_duplicates(self, job):
        with make_celery(Settings(home=self.home, **self.settings)) as celery:
            for _ in range(20):
                wake_worker(celery)

    @contextmanager
    def full_disk(self):
        """The trainer can write to no file."""
        trainer = self.busy()[1]
        usual = trainer.rlimit(resource.RLIMIT_FSIZE)
        trainer.rlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        yield
        trainer.rlimit(resource.RLIMIT_FSIZE, usual)

    def fill_disk(self, job):
        with self.full_disk():
            time.sleep(3)

    def pause_and_resume(self, job):
        self.api.http.post(f"/jobs/{job}/pause")
        eventually(lambda: self.api.get(f"/jobs/{job}")["status"] != "running")
        self.api.http.post(f"/jobs/{job}/resume")  # refused if it has just succeeded

    def flush_redis(self, job):
        self.redis.ask("flushall")

    def restart_redis(self, job):
        self.redis.stop()
        self.redis.start()

    def restart_database(self, job):
        self.postgres.stop()
        time.sleep(1)
        self.postgres.start()
