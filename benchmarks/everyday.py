"""Every feature through every interface, at its usual size and at ten times that.

Usage: python -m benchmarks.everyday FOLDER
"""

import argparse
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright
from sqlalchemy import insert, select

from benchmarks.service import row
from charloom.client import Client
from tests.service.processes import Service, eventually, program
from workers.settings import Settings
from workers.store.store import Store
from workers.store.tables import Event, Job, new_id

INTERFACES = "curl", "client", "command", "page"
Work = Callable[[], object]
Case = tuple[str, Work | None, Work | None, Work | None, Work | None]  # one for each interface


class User:
    def __init__(self, service: Service, page: Page, data: Path) -> None:
        self.service, self.page, self.data, self.cli = service, page, data, service.cli
        self.client, self.scratch = Client(service.url, service.token), service.home / "scratch"
        self.store = Store(Settings(home=service.home))
        self.plays = self.trained(data / "tiny_shakespeare.txt")
        self.names = self.trained(data / "names.txt", unit="line")
        self.banking = self.trained(data / "banking77.csv")
        self.warm(self.plays)
        self.warm(self.names)

    def warm(self, job: str) -> None:
        """So that no export runs beside what is timed."""
        fast = partial(self.service.metric, 'charloom_models{runtime="onnx"}')
        before = fast()
        self.client.post(
            "/generate", checkpoint=job, n=8000, max_chars=15, temperature=1, check_copies=False
        )
        eventually(lambda: fast() > before, 120)

    def trained(self, path: Path, **reading: str) -> str:
        dataset = self.client.upload(path, **reading)["id"]
        return self.client.wait(self.client.train(dataset, seconds=10)["id"])["id"]

    def curl(self, route: str, *arguments: object, **body: object) -> None:
        command = ["curl", "-fsS", "-H", f"Authorization: Bearer {self.service.token}"]
        command += [f"{self.service.url}/v1/{route}", "-o", self.scratch, *map(str, arguments)]
        subprocess.run(command + ["--json", json.dumps(body)] * bool(body), check=True)

    def visit(self, view: str, until: str) -> None:
        self.page.goto("about:blank")
        self.page.goto(f"{self.service.url}/#/{view}")
        self.see(until)

    def see(self, text: str) -> None:
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def press(self, button: str, until: str) -> None:
        self.page.get_by_role("button", name=button, exact=True).first.click()
        self.see(until)

    def choose(self, label: str, file: Path, until: str) -> None:
        self.page.get_by_label(label).set_input_files(file)
        self.see(until)

    def repeated(self, name: str, times: int, head: int = 0) -> Path:
        lines = (self.data / name).read_bytes().splitlines(keepends=True)
        path = self.service.home / name
        path.write_bytes(b"".join(lines[:head] + lines[head:] * times))
        return path


def training(u: User, scale: int) -> Iterator[Case]:
    file = u.repeated("tiny_shakespeare.txt", scale)
    u.visit("train", "Drop text")
    yield (
        "Upload 1 MB",
        lambda: u.curl("datasets", "-F", f"file=@{file}"),
        lambda: u.client.upload(file),
        None,
        lambda: u.choose("Choose files", file, "Distinct"),
    )
    dataset = u.client.upload(file)["id"]
    u.page.get_by_text("Advanced").first.click()
    u.page.get_by_label("device", exact=True).select_option("mps")  # so that it only waits
    yield (
        "Submit it",
        lambda: u.curl("jobs", dataset=dataset, training={"device": "mps"}),
        lambda: u.client.train(dataset, device="mps"),
        lambda: u.cli("train", file, "--detach", "--set", "device=mps"),
        lambda: u.press("Train", "in the queue"),
    )
    job = u.client.wait(u.client.train(dataset, seconds=5)["id"])["id"]
    asked = {"n": 100, "max_chars": 100, "temperature": 1}
    u.warm(job)
    yield (
        "Write 100 texts, checked against it",
        lambda: u.curl("generate", checkpoint=job, **asked),
        lambda: u.client.generate(job, **asked),
        lambda: u.cli("sample", job, "-n", 100, "--max-chars", 100, "-t", 1),
        None,
    )


def watching(u: User, scale: int) -> Iterator[Case]:
    job = u.client.wait(u.client.train(u.client.job(u.names)["dataset"], steps=5)["id"])["id"]
    missing = range(100 * scale - len(list(u.client.items("/jobs"))))
    with u.store.transaction() as session:
        done = dict(session.execute(select(Job.__table__).filter_by(id=u.names)).mappings().one())
        session.execute(insert(Job), [done | {"id": new_id("job")} for _ in missing])
        report = session.scalar(select(Event.data).filter_by(kind="metrics").limit(1))
        reports = ({"step": step} for step in range(10_000 * scale))
        session.execute(
            insert(Event), [{"job": job, "kind": "metrics", "data": report | r} for r in reports]
        )
    yield (
        "Replay 10,000 events",
        lambda: u.curl(f"jobs/{job}/events"),
        lambda: u.client.wait(job),
        lambda: u.cli("follow", job),
        lambda: u.visit(f"jobs/{job}", "Characters a second"),
    )
    yield (
        "List 100 jobs",
        lambda: u.curl("jobs?limit=1000"),
        lambda: list(u.client.items("/jobs")),
        lambda: u.cli("jobs"),
        lambda: u.visit("library/jobs", "succeeded"),
    )
    yield "Load the page beside them", None, None, None, lambda: u.visit("generate", "Prompt")


def sampling(u: User, scale: int) -> Iterator[Case]:
    n = 1000 * scale
    u.visit(f"generate?checkpoint={u.plays}", "Length")
    u.page.get_by_label("Length").fill(str(n))
    u.page.get_by_label("Temperature").fill("1")
    yield (
        "Stream 1,000 characters",
        lambda: u.curl("generate", checkpoint=u.plays, max_chars=n, temperature=1, stream=True),
        lambda: list(u.client.stream(u.plays, max_chars=n, temperature=1)),
        lambda: u.cli("sample", u.plays, "--max-chars", n, "-t", 1),
        lambda: (u.press("Generate", "step"), u.page.locator("[aria-busy=false]").wait_for()),
    )
    u.visit(f"generate?checkpoint={u.names}", "How many")
    u.page.get_by_label("How many").fill(str(n))
    u.page.get_by_label("Only new ones").check()
    yield (
        "Invent 1,000 new names",
        lambda: u.curl("generate", checkpoint=u.names, n=n, novel_only=True),
        lambda: u.client.generate(u.names, n=n, novel_only=True),
        lambda: u.cli("sample", u.names, "-n", n, "--novel-only"),
        lambda: u.press("Generate", f"Download {n:,}"),
    )
    file = u.repeated("banking77.csv", scale, head=1)
    dataset = u.client.upload(file)["id"]
    u.visit(f"score?checkpoint={u.banking}", "Lines to score")
    u.page.get_by_text("Score a file").click()
    u.choose("Choose files", file, "Distinct")
    yield (
        "Score 10,000 questions",
        lambda: u.curl("score", checkpoint=u.banking, dataset=dataset),
        lambda: u.client.score_dataset(u.banking, dataset),
        lambda: u.cli("score", u.banking, file),
        lambda: u.press("Score", "Show more"),
    )


def moving(u: User, scale: int) -> Iterator[Case]:
    dataset, file = u.client.job(u.plays)["dataset"], u.service.home / f"{scale}.safetensors"
    model = {"layers": scale, "width": 256, "ff_width": 1024, "ngram": 1, "local_layers": 0}
    brief = {"steps": 1, "batch_size": 1, "sample_chars": 1, "validation_fraction": 0.001}
    job = u.client.wait(u.client.train(dataset, model=model, **brief)["id"])["id"]
    u.visit("library/checkpoints", "Download")

    def save() -> None:
        with u.page.expect_download() as started:
            u.press("Download", "Download")
        started.value.path()

    yield (
        "Export a 4 MB checkpoint",
        lambda: u.curl(f"checkpoints/{job}/file"),
        lambda: u.client.download(job, file),
        lambda: u.cli("download", job, file),
        save,
    )
    yield (
        "Import it",
        lambda: u.curl("checkpoints", "-F", f"file=@{file}", "-F", "name=sent"),
        lambda: u.client.import_checkpoint(file, "sent"),
        lambda: u.cli("import", file, "--name", "sent"),
        lambda: u.choose("Import a checkpoint", file, file.name),
    )
    _, *ids = (item["id"] for item in u.client.items("/checkpoints", imported=True))

    def erase() -> None:
        u.page.once("dialog", lambda dialog: dialog.accept())
        u.press("Delete", "Delete")
        u.page.get_by_text(file.name).wait_for(state="detached")

    yield (
        "Delete it",
        lambda: u.curl(f"checkpoints/{ids[0]}", "-X", "DELETE"),
        lambda: u.client.delete(f"/checkpoints/{ids[1]}"),
        lambda: u.cli("delete", ids[2]),
        erase,
    )


def seconds(work: Work | None) -> str:
    if not work:
        return ""
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data, times = parser.parse_args().folder, defaultdict(list)
    with TemporaryDirectory() as home, sync_playwright() as playwright:
        with Service(Path(home), threads=2) as service:
            page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
            page.set_default_timeout(50_000)
            page.goto(service.link)
            user = User(service, page, data)
            for feature in (sampling, training, moving, watching):
                for scale in (1, 10):
                    for name, *ways in feature(user, scale):
                        times[name].append(list(map(seconds, ways)))
                        print(name, scale, *times[name][-1], file=sys.stderr)
        row("Seconds; at ten times the size", *INTERFACES)
        row(*["---"] * 5)
        for name, both in times.items():
            row(name, *("; ".join(filter(None, pair)) for pair in zip(*both, strict=True)))
        print(f"--help: {seconds(lambda: service.cli('--help'))}")
        for name, folder in ("empty", Path(home, "new")), ("with all this stored", Path(home)):
            began = time.perf_counter()
            with Service(folder) as again:
                up = time.perf_counter() - began
                eventually(lambda s=again: s.get("/workers")["data"])
                print(f"Start, {name}: {up:.1f}; a worker {time.perf_counter() - began:.1f}")


if __name__ == "__main__":
    main()
