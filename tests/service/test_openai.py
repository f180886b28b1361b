"""The official client, against the live server."""

import openai
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def client(service):
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=f"{service.url}/v1", api_key=service.token, http_client=http
    ) as client:
        yield client


def test_models(client, prose_job):
    assert prose_job["best_checkpoint"] in [model.id for model in client.models.list()]
    assert client.models.retrieve(prose_job["id"]).id == prose_job["best_checkpoint"]
    with pytest.raises(openai.NotFoundError):
        client.completions.create(model="davinci-002", prompt="It")


def test_defaults_and_lists_of_prompts(client, service, prose_job):
    reply = client.completions.create(
        model=prose_job["id"], prompt=["It", "It is "], n=2, stop=None
    )
    found = [(c.index, len(c.text), c.finish_reason, c.logprobs) for c in reply.choices]
    assert found == [(index, 16, "length", None) for index in range(4)]
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (8, 72)
    greedy = client.completions.create(
        model=prose_job["id"], prompt="It", temperature=0, stop=".", max_tokens=999
    )
    assert greedy.choices[0].text == service.text(
        prose_job["id"], prompt="It", stop=".", max_chars=999
    )


def test_streaming_gives_the_same_text_and_log_probabilities(client, service, prose_job):
    request = {"model": prose_job["id"], "prompt": "It is", "seed": -3, "echo": True, "logprobs": 3}
    (whole,) = client.completions.create(**request).choices
    *chunks, last = client.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.text
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("length", 16)

    (score,) = service.post("/score", checkpoint=prose_job["id"], texts=[whole.text])["data"]
    assert whole.logprobs.token_logprobs == pytest.approx(score["logprobs"], abs=1e-3)
    assert (whole.logprobs.tokens, whole.logprobs.text_offset) == (
        list(whole.text),
        list(range(21)),
    )
    assert {len(top) for top in whole.logprobs.top_logprobs} <= {3, 4}


def test_scoring_as_evaluation_tools_do(client, names_job):
    request = {"model": names_job["id"], "prompt": ["karimo", "é"], "echo": True, "logprobs": 10}
    usual, odd = client.completions.create(**request, max_tokens=0).choices
    assert (usual.text, len(usual.logprobs.token_logprobs)) == ("karimo", 6)
    assert odd.logprobs.token_logprobs[0] < min(usual.logprobs.token_logprobs)


@pytest.mark.parametrize(
    "field",
    [
        {"frequency_penalty": 1},
        {"best_of": 3},
        {"logit_bias": {"5": 1}},
        {"suffix": "."},
        {"prompt": [1, 2]},
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused(client, prose_job, field):
    request = {"model": prose_job["id"], "prompt": "It", "presence_penalty": 0, "best_of": 1}
    with pytest.raises(openai.BadRequestError) as refused:
        client.completions.create(**request | field)
    assert [refused.value.param] == list(field)
