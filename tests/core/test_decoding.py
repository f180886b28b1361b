"""The fast path against a slow sampler that recomputes everything for each character."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from model_core.sampling import orders, runtime
from model_core.sampling.choice import GREEDY, Choice, Noise
from model_core.sampling.decoding import Decoder
from model_core.sampling.orders import Order
from model_core.text.characters import MARKER
from model_core.text.vocabulary import MARKER_ID, RARE_ID, Vocabulary
from tests.core.models import VOCABULARY, config, configs, random_model

RECORDS = Vocabulary(characters=VOCABULARY.characters, lead=MARKER, longest_record=9)
CHOICES = [GREEDY, Choice(temperature=0.8), Choice(temperature=2, top_k=4, top_p=0.9)]


@torch.no_grad()
def slowly(model, order, sample):
    vocabulary, choice, text, logprobs = order.vocabulary, order.choice, order.prompt, []
    noise = Noise(order.seed, sample, choice.temperature, vocabulary.size).ahead(order.max_chars)
    for position in range(order.max_chars):
        logits = model(torch.from_numpy(vocabulary.opening(text))[None])[0][0, -1:]
        allowed = logits.numpy().copy()
        allowed[:, [RARE_ID] if vocabulary.records and text else [RARE_ID, MARKER_ID]] = -np.inf
        (id,) = choice.pick(allowed, None if choice.greedy else noise[position:])
        if id == MARKER_ID:
            break
        text += vocabulary.symbols[id]
        logprobs.append(logits.log_softmax(-1)[0, id].item())
    return text.removeprefix(order.prompt), logprobs


def assert_as_slowly(model, decoder, prompts, choice, vocabulary=VOCABULARY, length=14):
    """Each order joins a step after the one before."""
    placed = [Order(model, vocabulary, p, length, choice, range(2), 7, (), 0) for p in prompts]
    for order in placed:
        decoder.orders.append(order)
        decoder.step()
    while decoder.orders:
        decoder.step()
    for order in placed:
        pieces = order.take()
        for sample in range(2):
            own = [piece for piece in pieces if piece.sample == sample]
            text, logprobs = slowly(model, order, sample)
            assert "".join(piece.text for piece in own) == text
            assert [o.logprob for p in own for o in p.odds] == pytest.approx(logprobs, abs=1e-3)


@given(
    configs(),
    st.lists(st.text("abc", max_size=20), min_size=1, max_size=2),
    st.sampled_from(CHOICES),
    st.sampled_from([VOCABULARY, RECORDS]),
    st.sampled_from([1, 3, 256]),
)
def test_batching_and_drafting_change_nothing(config, prompts, choice, vocabulary, rows):
    model = random_model(config)
    assert_as_slowly(model, Decoder(model, vocabulary, rows), prompts, choice, vocabulary)


@pytest.mark.parametrize("memory", [{}, {"memory": 3, "compressed_memory": 3}], ids=str)
def test_streams_that_take_turns_for_a_row_lose_nothing(memory, monkeypatch):
    monkeypatch.setattr("model_core.sampling.decoding.TURN_STEPS", 2)
    model = random_model(config(**memory))
    assert_as_slowly(model, Decoder(model, VOCABULARY, rows=1), ["a", "bcbcbcb"], CHOICES[1])


@pytest.mark.parametrize("memory", [{"context": 90}, {"context": 30, "memory": 60}], ids=str)
def test_rows_grow_and_shrink_with_the_longest_text(memory):
    model = random_model(config(layers=1, **memory))
    decoder = Decoder(model, VOCABULARY)
    assert_as_slowly(model, decoder, ["a", "abcdefg" * 10], CHOICES[1], length=40)
    assert_as_slowly(model, decoder, ["b"], CHOICES[1])
    assert decoder.cache.stored.shape[3] <= 48


@pytest.mark.parametrize(
    "fields",
    [
        {"positions": "rotary", "shift": True, "local_layers": 1, "qk_norm": True, "ngram": 3},
        {"positions": "sinusoidal", "feed_forward": "glu", "layers": 1},
        {"memory": 3, "compressed_memory": 3, "compression": "most_used", "layers": 1},
    ],
    ids=["auto", "glu", "compressive"],
)
def test_onnx_runtime_changes_nothing(fields, tmp_path):
    shape = config(**fields, compression_loss="none" if "memory" in fields else "attention")
    model, graph = random_model(shape), tmp_path / "graph.onnx"
    runtime.export(shape, VOCABULARY.size, graph)
    decoder = Decoder(model, VOCABULARY)
    decoder.cache.runner = runtime.load(model, graph)
    assert_as_slowly(model, decoder, ["", "abcabcabc"], CHOICES[1])
    assert_as_slowly(model, decoder, ["ab"], GREEDY)


def test_onnx_runtime_is_not_imported_before_its_telemetry_is_off():
    code = """if True:
        import importlib.machinery, os, sys

        class Watch:
            def find_spec(self, name, *_):
                if name == "onnxruntime":
                    return importlib.machinery.ModuleSpec(name, self)

            exec_module = None

            def create_module(self, _):
                os._exit(10 + int(os.environ.get("ORT_DISABLE_TELEMETRY", 0)))

        sys.meta_path.insert(0, Watch())
        import api.server
        from model_core.sampling import runtime
        runtime.load(None, None)
    """
    assert subprocess.run([sys.executable, "-c", code], env={}).returncode == 11


def test_right_guesses_save_steps():
    model = random_model(config(context=32))
    decoder = Decoder(model, VOCABULARY)
    list(decoder.run(Order(model, VOCABULARY, "", 300)))
    assert decoder.steps < 150


def test_a_slow_reader_gives_up_its_row_and_a_cancelled_order_ends(monkeypatch):
    monkeypatch.setattr(orders, "MAX_UNREAD_PIECES", 5)
    model = random_model(config())
    decoder, unread = Decoder(model, VOCABULARY, rows=1), Order(model, VOCABULARY, "", 10**6)
    decoder.orders.append(unread)
    pieces = [piece for some in decoder.run(Order(model, VOCABULARY, "a", 200)) for piece in some]
    assert sum(len(piece.text) for piece in pieces) == 200
    assert len(unread.pieces) == 5
    unread.cancelled = True
    decoder.step()
    assert not decoder.orders
