import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.processes import program


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium")).new_page()


def test_the_link_signs_in_and_a_chosen_checkpoint_streams(service, page):
    markup = "<img src=x onerror=alert(1)> "
    job = service.submit(
        service.upload(markup * 50, name=markup)["id"], steps=40, checkpoint_every=2
    )
    service.finish(job)
    problems = []
    page.on("console", problems.append)
    page.on("pageerror", problems.append)
    page.goto(service.link)
    expect(page.get_by_label("Model")).to_contain_text(markup.strip())
    assert service.token not in page.url

    page.get_by_label("Prompt").fill("<img")
    first, *_, last = service.checkpoints(job)
    for checkpoint in (first["id"], last["id"]):
        page.get_by_label("Checkpoint").select_option(checkpoint)
        page.get_by_role("button", name="Generate").click()
        expect(page.locator("#text")).to_have_text(service.text(checkpoint, prompt="<img"))
    expect(page.locator("#result")).to_contain_text(markup)
    assert page.locator("img").count() == 0
    assert not problems

    page.get_by_label("Prompt").fill("é")
    page.get_by_role("button", name="Generate").click()
    expect(page.get_by_role("alert")).to_contain_text("U+00E9")


def test_without_the_link_the_page_asks_for_the_token(service, prose_job, page):
    page.goto(service.url)
    for token, outcome in ("wrong", "not this server's"), (service.token, "Temperature"):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text(outcome)).to_be_visible()
