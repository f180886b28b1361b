import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from model_core.sampling.choice import Choice
from model_core.sampling.decoding import Writer, decode
from model_core.sampling.scoring import score
from model_core.text.characters import MARKER
from model_core.text.vocabulary import MARKER_ID, RARE_ID, Vocabulary
from tests.core.models import VOCABULARY, config, configs, random_model

RECORDS = Vocabulary(characters=VOCABULARY.characters, lead=MARKER, longest_record=9)


def written(model, *arguments, vocabulary=VOCABULARY, **options):
    texts = {}
    for pieces in decode(model, vocabulary, *arguments, **options):
        for piece in pieces:
            texts[piece.sample] = texts.get(piece.sample, "") + piece.text
    return texts


def plain_logprobs(model, ids):
    ids = torch.from_numpy(ids)[None]
    with torch.no_grad():
        return model(ids[:, :-1])[0].log_softmax(-1).gather(-1, ids[:, 1:, None]).flatten().numpy()


@given(configs(), st.text("abc", max_size=20))
def test_greedy_text_is_that_of_recomputing_everything(config, prompt):
    model, text = random_model(config), prompt
    for _ in range(15):
        logits = model(torch.from_numpy(VOCABULARY.opening(text))[None])[0]
        text += VOCABULARY.characters[logits[0, -1, 2:].argmax()]
    assert prompt + written(model, prompt, 15)[0] == text


@given(configs())
def test_the_sampler_and_the_scorer_give_the_same_log_probabilities(config):
    seen = []

    class Spy(Choice):
        def pick(self, logits, luck):
            ids = super().pick(logits, luck)
            seen.append(torch.from_numpy(logits[0]).log_softmax(0)[ids[0]].item())
            return ids

    model = random_model(config)
    model.head.bias.data[[MARKER_ID, RARE_ID]] = -100  # the sampler hides these
    text = written(model, "", 40, Spy(temperature=3))[0]
    assert score(model, VOCABULARY, [text]).logprobs[0] == pytest.approx(seen, abs=1e-4)


@given(configs(), st.sampled_from([VOCABULARY, RECORDS]))
def test_scoring_in_overlapping_spans_equals_one_pass_alone(config, vocabulary):
    model, rng = random_model(config), random.Random(0)
    texts = ["".join(rng.choices("abcdefg", k=length)) for length in (1, 7, 600, 30)]
    scoring = score(model, vocabulary, texts)
    for text, found in zip(texts, scoring.logprobs, strict=True):
        assert found == pytest.approx(plain_logprobs(model, vocabulary.whole(text)), abs=1e-4)


def test_an_unseen_character_gets_a_finite_score():
    assert np.isfinite(score(random_model(config()), VOCABULARY, ["aé\0b"]).loss)


@pytest.mark.parametrize("vocabulary", [VOCABULARY, RECORDS])
def test_a_sample_depends_on_its_seed_and_number_alone(vocabulary):
    model = random_model(config(memory=3, compressed_memory=3))

    def run(samples, seed):
        return written(model, "", 30, Choice(temperature=2), samples, seed, vocabulary=vocabulary)

    together = run(range(12), seed=1)
    assert together == {i: run(range(i, i + 1), seed=1)[i] for i in range(12)}
    assert together != run(range(12), seed=2)
    assert all(text and set(text) <= set(vocabulary.characters) for text in together.values())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1e-30}, [0, 1, 0, 0]),
        ({"temperature": 1}, [0.2, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_k": 99}, [0.2, 0.5, 0, 0.3]),
        ({"temperature": 0.5}, [4 / 38, 25 / 38, 0, 9 / 38]),
        ({"temperature": 1, "top_k": 2}, [0, 0.625, 0, 0.375]),
        ({"temperature": 1, "top_p": 0.6}, [0, 0.625, 0, 0.375]),
        ({"temperature": 1, "top_p": 0.01}, [0, 1, 0, 0]),
    ],
)
def test_how_often_each_character_is_picked(options, expected):
    logits = torch.tensor([[0.2, 0.5, 0, 0.3]] * 1000).log().numpy()
    ids = Choice(**options).pick(logits, np.arange(1000) / 1000)
    assert np.bincount(ids, minlength=4) / 1000 == pytest.approx(expected, abs=0.002)


@given(st.text("ab", min_size=1, max_size=12), st.text("ab", min_size=1, max_size=4))
def test_no_part_of_a_stop_string_is_emitted(text, stop):
    writer, emitted = Writer(0, 0, len(text), [stop]), ""
    for character in text:
        piece = writer.add(character)
        emitted += piece.text
        if piece.finish_reason:
            break
    assert (emitted, piece.finish_reason) == (
        text.split(stop)[0],
        "stop" if stop in text else "length",
    )
