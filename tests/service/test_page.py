"""The studio in Chromium. Every flow ends with no console error and no serious axe finding."""

import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.service.processes import TINY, program
from tests.texts import names, prose

MARKUP = "<img src=x onerror=alert(1)>"
DRAGGED = """([name, text]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], name));
    return transfer;
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


class Studio:
    def __init__(self, page, service):
        self.page, self.service, self.problems, self.refusals = page, service, [], 0
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        own = service.url, "blob:"
        page.on("request", lambda r: r.url.startswith(own) or self.problems.append(r.url))

    def open(self, path):
        self.page.goto(f"{self.service.url}/#/{path}")

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def choose_file(self, name, text):
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        self.page.get_by_label("Choose files").set_input_files(file)

    def download(self, button):
        with self.page.expect_download() as started:
            button.click()
        return Path(started.value.path()).read_bytes()

    def audit(self):
        for scheme, width in (("dark", 375), ("light", 1200)):
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 800})
            found = Axe().run(self.page).response["violations"]
            serious = [v for v in found if v["impact"] in ("serious", "critical")]
            assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.fixture
def studio(browser, service):
    with browser.new_context() as context:
        studio = Studio(context.new_page(), service)
        studio.page.goto(service.link)
        yield studio
        studio.audit()
        assert studio.page.locator("main img").count() == 0
        # The browser itself logs each reply that refuses something.
        logged = [problem for problem in studio.problems if "Failed to load resource" in problem]
        assert (len(logged), len(studio.problems)) == (studio.refusals,) * 2, studio.problems


def test_three_clicks_from_a_file_to_text(studio, service):
    page = studio.page
    studio.choose_file(MARKUP, f"{MARKUP}\n\n{prose(30)}".replace(".\n", ". "))
    expect(page.get_by_label("How it was read")).to_contain_text(MARKUP)
    assert service.token not in page.url
    studio.audit()
    studio.click("Train")
    studio.sees("succeeded")
    studio.sees("-gram baseline")
    expect(page.locator(".samples li").first).to_be_visible()
    studio.audit()
    studio.click("Generate text", "link")
    job = re.search(r"job_\w+", page.url)[0]
    expect(page.get_by_label("Generated text")).to_have_text(service.text(job))


def test_a_table_advanced_errors_and_steering_a_job(studio, service):
    page = studio.page
    studio.refusals = 2
    studio.choose_file("people.csv", "id,given\n" + "".join(f"1,{name}\n" for name in names()))
    expect(page.get_by_role("alert")).to_contain_text("given")
    studio.field("Column").fill("given")
    studio.click("Read this column")
    studio.sees("one record a line")
    page.get_by_text("Advanced").first.click()
    fields = {"heads": 5, "context": 2, "memory": 2, "steps": 10**6, "checkpoint_every": 50}
    studio.field("Preset").select_option("compressive")
    for name, value in (TINY | fields).items():
        studio.field(name).fill(str(value))
    studio.click("Train")
    expect(studio.field("heads")).to_have_accessible_description(re.compile("do not divide"))
    studio.audit()
    studio.field("heads").fill("2")
    studio.click("Train")

    studio.sees("Compression loss")
    page.reload()
    studio.sees("Compression loss")
    for command, status in (("pause", "paused"), ("resume", "running"), ("cancel", "cancelled")):
        studio.click(command)
        expect(page.locator(".badge")).to_have_text(status)
    studio.click("Fine-tune", "link")
    page.get_by_text("Paste text").click()
    studio.field("Your text").fill("\n".join(names(30)))
    studio.click("Use this text")
    studio.click("Learn each line as a record")
    studio.sees("one record a line")
    page.get_by_text("10 seconds").click()
    studio.click("Train")
    studio.sees("succeeded")
    assert service.get("/jobs", limit=1)["data"][0]["init_from"]


def test_the_curve_goes_on_after_a_lost_connection(studio, service, prose_job):
    job = service.submit(prose_job["dataset"], steps=10**6, checkpoint_every=10**6)
    studio.open(f"jobs/{job}")
    studio.sees("Characters a second")
    studio.page.context.set_offline(True)
    studio.sees("cannot be reached")
    service.post(f"/jobs/{job}/cancel")
    step = service.finish(job, "cancelled")["step"]
    studio.page.context.set_offline(False)
    studio.sees("cancelled")
    expect(studio.page.locator(".facts").first).to_contain_text(f"{step:,}")
    studio.problems = [p for p in studio.problems if "ERR_INTERNET_DISCONNECTED" not in p]


def test_generating_side_by_side_with_odds_loops_and_a_stop(studio, service, prose_job):
    page, early = studio.page, service.checkpoints(prose_job["id"])[0]["id"]
    studio.open(f"generate?checkpoint={prose_job['id']}")
    studio.field("Side by side").check()
    studio.field("Its checkpoint").select_option(early)
    expect(page).to_have_url(re.compile(early))
    studio.field("Prompt").fill("It is")
    studio.click("Generate")
    texts = page.get_by_label("Generated text")
    expect(texts).to_have_text(
        ["It is" + service.text(id, prompt="It is") for id in (prose_job["id"], early)]
    )
    expect(texts.first.locator(".copied").first).to_be_visible()
    texts.first.focus()
    page.keyboard.press("End")
    expect(page.locator(".odds").first.locator("kbd")).to_have_count(5)
    page.get_by_text("More controls").click()
    expect(page.locator(".command")).to_contain_text('"prompt":"It is"')
    assert service.token not in page.content()
    studio.audit()

    page.get_by_role("button", name="Try temperature 0.8").first.click()
    expect(studio.field("Temperature")).to_have_value("0.8")
    studio.field("Length").fill("1000000")
    studio.click("Generate")
    expect(texts.first.locator("> div").nth(2)).to_be_attached()
    studio.click("Stop")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    studio.field("Length").fill("50")
    studio.click("Generate")


def test_records_are_marked_and_downloaded_and_lines_are_ranked(studio, names_job):
    page = studio.page
    studio.open(f"generate?checkpoint={names_job['id']}&now=1")
    expect(page.locator(".records .badge")).to_have_count(24)
    records = studio.download(page.get_by_role("button", name="Download 24")).decode().split()
    marks = ["copied" if record in names() else "new" for record in records]
    expect(page.locator(".records .badge")).to_have_text(marks)
    studio.audit()

    studio.click("Score", "link")
    studio.field("Lines to score").fill(f"karimo\n\n{MARKUP}\n")
    studio.click("Score")
    expect(page.locator("td.line")).to_have_text([f"{MARKUP}↵", "karimo↵"])
    expect(page.locator("td.line").first.locator(".surprise-4").first).to_be_visible()

    page.get_by_text("Score a file").click()
    files = page.evaluate_handle(DRAGGED, ["asked.csv", "text,id\nkarimo,1\nqqq,2\n"])
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})
    studio.sees("one record a line")
    studio.click("Score")
    expect(page.locator("td.line")).to_have_text(["qqq↵", "karimo↵"])
    ranking = studio.download(page.get_by_role("button", name="Download 2")).decode()
    assert ranking.split()[1::2] == ["qqq", "karimo"]


def test_an_experiment(studio, prose_job):
    studio.open("compare")
    studio.page.get_by_text("Paste text").click()
    studio.field("Stored dataset").select_option(prose_job["dataset"])
    studio.field("Seeds").fill("2")
    studio.field("Steps of each run").fill("5")
    studio.audit()
    studio.click("Start the experiment")
    studio.sees("6 of 6 runs")
    expect(studio.page.locator(".interval path")).to_have_count(3)
    expect(studio.page.locator(".u-legend")).to_contain_text("feed_forward=geglu")


def test_seeing_the_memory(studio, service, prose_job):
    job = service.finish(
        service.submit(prose_job["dataset"], "compressive", TINY | {"layers": 2}, steps=5)
    )
    studio.open(f"memory?checkpoint={job['id']}")
    rows = studio.page.get_by_label("Attention by layer").locator("tbody tr")
    expect(rows).to_have_count(2)
    shares = [float(cell[:-1]) for cell in rows.first.locator("td").all_inner_texts()[2:5]]
    assert sum(shares) == pytest.approx(100, abs=2)
    studio.page.locator('[data-index="2"]').dispatch_event("click")  # may be a line end
    expect(rows.first.locator("td")).to_have_text(["1", "", "–", "–", "100%", ""])


def test_the_library_and_the_reference(studio, service, names_job, tmp_path):
    page = studio.page
    service.upload("one\ntwo\n", name="to be deleted", unit="line")
    studio.open("library/datasets")
    row = page.get_by_role("row", name="to be deleted")
    assert studio.download(row.get_by_role("button", name="Download")) == b"one\ntwo\n"
    page.once("dialog", lambda dialog: dialog.accept())
    row.get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)

    studio.click("checkpoints", "link")
    file = tmp_path / "moved.safetensors"
    file.write_bytes(studio.download(page.get_by_role("button", name="Download").first))
    page.get_by_label("Import a checkpoint").set_input_files(file)
    studio.sees("moved.safetensors")
    studio.audit()
    studio.click("workers", "link")
    studio.sees("1-core CPU")
    studio.click("API", "link")
    page.get_by_text("/v1/generate", exact=True).click()
    expect(page.get_by_label("Request of post /v1/generate")).to_contain_text("temperature")


def test_signing_out_and_in(studio, service):
    studio.click("Sign out")
    studio.audit()
    studio.open("library")
    for token, outcome in ("wrong", "not this server's"), (service.token, "Datasets"):
        studio.field("Token").fill(token)
        studio.click("Sign in")
        studio.sees(outcome)
    studio.refusals = 1
