import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from model_core.sampling.choice import Choice, Noise
from model_core.sampling.inspection import attention_of_last
from model_core.sampling.loops import find_loop
from model_core.sampling.scoring import score
from model_core.sampling.writing import Writer
from model_core.text.characters import MARKER
from model_core.text.vocabulary import Vocabulary
from tests.core.models import VOCABULARY, config, configs, random_model

RECORDS = Vocabulary(characters=VOCABULARY.characters, lead=MARKER, longest_record=9)


def plain_logprobs(model, ids):
    ids = torch.from_numpy(ids)[None]
    with torch.no_grad():
        return model(ids[:, :-1])[0].log_softmax(-1).gather(-1, ids[:, 1:, None]).flatten().numpy()


@given(configs(), st.sampled_from([VOCABULARY, RECORDS]))
def test_scoring_in_overlapping_spans_equals_one_pass_alone(config, vocabulary):
    model, rng = random_model(config), random.Random(0)
    texts = ["".join(rng.choices("abcdefg", k=length)) for length in (1, 7, 400, 30)]
    scoring = score(model, vocabulary, texts)
    for text, found in zip(texts, scoring.logprobs, strict=True):
        assert found == pytest.approx(plain_logprobs(model, vocabulary.whole([text])[0]), abs=1e-4)


def test_an_unseen_character_gets_a_finite_score():
    assert np.isfinite(score(random_model(config()), VOCABULARY, ["aé\0b"]).loss)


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
    logits = torch.tensor([[0.2, 0.5, 0, 0.3]] * 40_000).log().numpy()
    choice = Choice(**options)
    noise = None if choice.greedy else Noise(0, 0, choice.temperature, 4).ahead(len(logits))
    ids = choice.pick(logits, noise)
    assert np.bincount(ids, minlength=4) / len(ids) == pytest.approx(expected, abs=0.007)


@given(
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=5),
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=2),
)
def test_no_part_of_a_stop_string_is_emitted_however_the_text_comes(parts, stops):
    text = "".join(parts)
    writer, emitted, odds = Writer(0, len(text), stops), "", []
    for part in parts:
        piece = writer.add(part, list(part))
        emitted, odds = emitted + piece.text, odds + list(piece.odds)
        if piece.finish_reason:
            break
    ends = (text[:end] for end in range(len(text) + 1) if text[:end].endswith(tuple(stops)))
    expected, reason = text, "length"
    if stopped := next(ends, None):
        expected, reason = min((stopped.removesuffix(stop) for stop in stops), key=len), "stop"
    assert (emitted, piece.finish_reason, odds) == (expected, reason, list(expected))


@pytest.mark.parametrize(
    ("text", "loop"),
    [
        ("Well, " + "the state of " * 4 + "the", (5, 13)),
        ("x" + "-" * 30, (1, 1)),
        ("to be or not to be, that is the question", None),
        ("a long and winding sentence; now another; a long and winding sentence", None),
    ],
)
def test_loops(text, loop):
    assert find_loop(text) == loop


def test_attention_is_shared_out_over_both_memories_and_the_segment():
    model = random_model(config(memory=4, compressed_memory=3))
    *_, layers = attention_of_last(model, VOCABULARY, "abcdefg" * 3)
    for layer in layers:
        parts = layer.compressed, layer.memory, layer.segment
        assert list(map(len, parts)) == [3, 4, 2]
        assert sum(map(sum, parts)) == pytest.approx(1)
    assert [layer.layer for layer in layers] == [0, 1]
