"""The Python client. `get`, `post`, `items` and `delete` reach whatever has no method here."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from charloom.connection import (
    CharloomError,
    Connection,
    Outage,
    UnreachableError,
    events_of,
    given,
)
from charloom.replies import (
    Checkpoint,
    Dataset,
    Event,
    Experiment,
    Job,
    Json,
    Sample,
    Sampling,
    Score,
)

__all__ = ["CharloomError", "Client"]
# Smaller files are read rather than held open, so that a folder cannot use up the descriptors.
STREAMED_BYTES = 2**20
SILENCE_SECONDS = 60  # a live event stream says something far more often
ACTIVE = "queued", "running"
TEXTS_PER_REQUEST, CHARACTERS_PER_REQUEST = 50_000, 2_000_000


class Client(Connection):
    def upload(
        self,
        *paths: str | Path,
        unit: str | None = None,
        column: str | None = None,
        encoding: str | None = None,
        name: str | None = None,
    ) -> Dataset:
        fields = {"unit": unit, "column": column, "encoding": encoding, "name": name}
        return self._send_files("/datasets", paths, fields)

    def train(
        self,
        dataset: str,
        *,
        preset: str | None = None,
        model: Json | None = None,
        init_from: str | None = None,
        validation_dataset: str | None = None,
        name: str | None = None,
        **training: Any,
    ) -> Job:
        """Queue a job. Further arguments are its `training` fields, such as `seconds`."""
        return self.post(
            "/jobs",
            dataset=dataset,
            preset=preset,
            model=model,
            training=training,
            init_from=init_from,
            validation_dataset=validation_dataset,
            name=name,
        )

    def job(self, id: str) -> Job:
        return self.get(f"/jobs/{id}")

    def pause(self, job: str) -> Job:
        return self.post(f"/jobs/{job}/pause")

    def resume(self, job: str) -> Job:
        return self.post(f"/jobs/{job}/resume")

    def cancel(self, job: str) -> Job:
        return self.post(f"/jobs/{job}/cancel")

    def follow(self, job: str) -> Iterator[Event]:
        """Its events until it stops, across outages."""
        after, status, outage = "0", "queued", Outage(self.patience)
        while True:
            request = {"headers": {"Last-Event-ID": after}, "timeout": SILENCE_SECONDS}
            with outage, self.open("GET", f"/jobs/{job}/events", **request) as response:
                outage.end()
                for event in events_of(response):
                    after, status = event.id, event.data.get("status", status)
                    yield event
                if status not in ACTIVE:  # else a proxy has ended the stream
                    return

    def wait(self, job: str) -> Job:
        """The job once it has succeeded; any other end is raised."""
        for _ in self.follow(job):
            pass
        if (ended := self.job(job))["status"] != "succeeded":
            raise CharloomError(ended["error"] or f"The job is {ended['status']}.")
        return ended

    def compare(
        self,
        dataset: str,
        vary: dict[str, list[Any]] | list[Json],
        *,
        seeds: int | None = None,
        equal_parameters: bool | None = None,
        preset: str | None = None,
        model: Json | None = None,
        name: str | None = None,
        **training: Any,
    ) -> Experiment:
        """Queue a job for each setting and seed. The rest is as for `train`."""
        job = {"preset": preset, "model": model, "training": training, "name": name}
        plan = {"vary": vary, "seeds": seeds, "equal_parameters": equal_parameters}
        return self.post("/experiments", dataset=dataset, **plan, **job)

    def results(
        self, experiment: str, watch: Callable[[Experiment], object] = lambda _: None
    ) -> Experiment:
        """Once none of its jobs is queued or running. `watch` sees it as it goes."""
        outage = Outage(self.patience)
        while True:
            with outage:
                reply: Experiment = self.get(f"/experiments/{experiment}")
                outage.end()
                watch(reply)
                if reply["status"] not in ACTIVE:
                    return reply
                time.sleep(0.5)

    def generate(
        self,
        checkpoint: str,
        *,
        n: int = 1,
        novel_only: bool = False,
        logprobs: int | None = None,
        **options: Unpack[Sampling],
    ) -> list[Sample]:
        """A job's id means its best checkpoint, here and below."""
        more = {"n": n, "novel_only": novel_only, "logprobs": logprobs}
        return self.post("/generate", checkpoint=checkpoint, **more, **options)["data"]

    def stream(self, checkpoint: str, **options: Unpack[Sampling]) -> Iterator[str]:
        """One sample, piece by piece."""
        events = self.stream_events(checkpoint, check_copies=False, **options)
        return (event.data["text"] for event in events if event.name != "done")

    def stream_events(self, checkpoint: str, **options: Any) -> Iterator[Event]:
        """Pieces of each sample, then an event named `done`."""
        body, last = given(options) | {"checkpoint": checkpoint, "stream": True}, None
        with self.open("POST", "/generate", json=body) as response:
            for last in events_of(response):
                yield last
        if not last or last.name != "done":
            raise UnreachableError("The server stopped before the text was finished.")

    def score(self, checkpoint: str, texts: Sequence[str]) -> list[Score]:
        if isinstance(texts, str):
            raise TypeError("texts is a list of strings.")
        checkpoint = self.get(f"/checkpoints/{checkpoint}")["id"]  # a running job's best moves on
        replies = (self.post("/score", checkpoint=checkpoint, texts=b) for b in _batches(texts))
        return [score for reply in replies for score in reply["data"]]

    def score_dataset(self, checkpoint: str, dataset: str) -> list[Score]:
        """Each of its records or, of continuous text, each line."""
        return self.post("/score", checkpoint=checkpoint, dataset=dataset)["data"]

    def download(self, checkpoint: str, path: str | Path) -> None:
        draft = Path(f"{path}.part")
        try:
            with (
                self.open("GET", f"/checkpoints/{checkpoint}/file") as reply,
                draft.open("wb") as f,
            ):
                f.writelines(reply.iter_bytes())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def import_checkpoint(self, path: str | Path, name: str | None = None) -> Checkpoint:
        return self._send_files("/checkpoints", [path], {"name": name})

    def _send_files(self, route: str, paths: Sequence[str | Path], fields: Json) -> Any:
        with ExitStack() as stack:
            files = []
            for path in map(Path, paths):
                large = path.stat().st_size > STREAMED_BYTES
                content = stack.enter_context(path.open("rb")) if large else path.read_bytes()
                files.append(("file", (path.name.encode(errors="replace").decode(), content)))
            return self.request("POST", route, files=files, data=given(fields))


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if batch and (len(batch) == TEXTS_PER_REQUEST or size + len(text) > CHARACTERS_PER_REQUEST):
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text)
    if batch:
        yield batch
