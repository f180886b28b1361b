import math

import pytest
from httpx_sse import EventSource

from tests.service.processes import refusal
from tests.texts import names, prose


def test_text_is_the_same_streamed_plain_or_whole(service, prose_job):
    body = {"checkpoint": prose_job["id"], "n": 3, "temperature": 1, "seed": 5, "max_chars": 200}
    whole = [sample["text"] for sample in service.post("/generate", **body)["data"]]
    assert len(set(whole)) == 3

    with service.http.stream("POST", "/generate", json=body | {"stream": True}) as response:
        *pieces, done = EventSource(response).iter_sse()
    streamed = ["", "", ""]
    for piece in pieces:
        streamed[piece.json()["index"]] += piece.json()["text"]
    assert streamed == whole
    assert len(pieces) > 3
    assert (done.event, done.json()["data"][0]["finish_reason"]) == ("done", "length")

    plain = service.http.post("/generate", json=body, headers={"Accept": "text/plain"})
    assert plain.text == "\n\n".join(whole)


@pytest.mark.parametrize("length", [0, 15, 16, 17, 2000])
def test_prompts_of_any_length(service, prose_job, length):
    assert len(service.text(prose_job["id"], prompt=prose()[:length], max_chars=20)) == 20


def test_stop_strings_and_copied_passages(service, prose_job):
    (sample,) = service.post("/generate", checkpoint=prose_job["id"], max_chars=100)["data"]
    start, length = sample["longest_copy"].values()
    assert length >= 15
    assert sample["text"][start : start + length] in prose()
    assert service.text(prose_job["id"], stop=" is") == "It"


@pytest.mark.parametrize(
    ("fields", "status", "param", "words"),
    [
        ({"prompt": "It is é"}, 400, "prompt", "'é' (U+00E9)"),
        ({"temperature": -1}, 400, "temperature", "greater than or equal to 0"),
        ({"checkpoint": "ckpt_0"}, 404, "checkpoint", "no checkpoint"),
        ({"n": 1000, "max_chars": 10**6}, 400, "n", "at most"),
        ({"novel_only": True}, 400, "novel_only", "records"),
        ({"max_tokens": 5}, 400, "max_tokens", "No such field"),
    ],
)
def test_refusals_come_before_the_stream(service, prose_job, fields, status, param, words):
    body = {"checkpoint": prose_job["id"], "stream": True} | fields
    error = refusal(service.http.post("/generate", json=body), status)
    assert error["param"] == param
    assert words in error["message"]


def test_scoring_the_held_out_text_gives_the_validation_loss(service, prose_job):
    held_out = prose()[int(len(prose()) * 0.9) :]
    texts = [held_out, "It is é"]
    usual, odd = service.post("/score", checkpoint=prose_job["id"], texts=texts)["data"]
    assert usual["loss"] == pytest.approx(prose_job["val_loss"], abs=1e-5)
    assert prose_job["val_bpc"] == pytest.approx(usual["loss"] / math.log(2), abs=1e-5)
    assert [len(score["logprobs"]) for score in (usual, odd)] == list(map(len, texts))
    assert -math.inf < odd["logprobs"][-1] < -4


def test_records_come_whole_and_are_scored_with_their_end(service, names_job):
    samples = service.post("/generate", checkpoint=names_job["id"], n=5, temperature=0.7, seed=0)[
        "data"
    ]
    assert [(s["text"].isalpha(), s["finish_reason"]) for s in samples] == [(True, "end")] * 5

    whole, cut = service.post("/score", checkpoint=names_job["id"], texts=["karimo", "karim"])[
        "data"
    ]
    assert whole["loss"] == pytest.approx(-(sum(whole["logprobs"]) + whole["end_logprob"]) / 7)
    assert cut["logprobs"] == pytest.approx(whole["logprobs"][:5], abs=1e-5)
    assert cut["end_logprob"] < whole["end_logprob"]


@pytest.mark.parametrize("unit", ["line", "text"])
def test_a_dataset_is_scored_as_its_lines_are(service, names_job, unit):
    dataset = service.upload("karimo \r\n\r\n  xq\r\n", unit=unit)["id"]
    asked = {"checkpoint": names_job["id"]}
    by_hand = service.post("/score", **asked, texts=["karimo", "  xq"])
    assert service.post("/score", **asked, dataset=dataset) == by_hand
    for wrong in ({}, {"dataset": dataset, "texts": ["a"]}):
        refusal(service.http.post("/score", json=asked | wrong), 400)
    large = service.upload("a\n" * 200_001, unit=unit)["id"]
    assert (
        refusal(service.http.post("/score", json=asked | {"dataset": large}), 413)["param"]
        == "dataset"
    )


def test_bare_records_are_whole_lines(service, names_job):
    body = {"checkpoint": names_job["id"], "n": 3}
    plain = service.http.post("/generate", json=body, headers={"Accept": "text/plain"})
    assert plain.text == f"{service.text(names_job['id'])}\n" * 3


def test_a_prompt_in_the_wrong_case_is_told_so(service, names_job):
    reply = service.http.post("/generate", json={"checkpoint": names_job["id"], "prompt": "Ka"})
    assert "It has 'k'." in refusal(reply, 400)["message"]


def test_novel_only_gives_new_distinct_records(service, names_job):
    reply = service.post("/generate", checkpoint=names_job["id"], n=700, novel_only=True, seed=0)
    found = {sample["text"] for sample in reply["data"]}
    assert (len(found), reply["shortfall"]) == (700, 0)
    assert not found & set(names())
    assert reply["tries"] > 700


def test_novel_only_admits_falling_short(service, names_job):
    reply = service.post(
        "/generate", checkpoint=names_job["id"], n=50, novel_only=True, temperature=0.001
    )
    assert reply["shortfall"] == 50 - len(reply["data"]) > 0
    assert reply["tries"] == 1000
