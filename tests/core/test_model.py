from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from model_core.nn.compression import Compressor
from model_core.nn.dropout import dropout, seeded
from model_core.nn.model import Transformer
from model_core.nn.past import Folded
from model_core.nn.positions import Places
from tests.core.models import config, configs, random_model, random_tokens

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@given(configs(), st.integers(1, 29))
def test_no_position_sees_the_future(config, cut):
    model, tokens = random_model(config), random_tokens(30)
    changed = tokens.clone()
    changed[:, cut:] = 0
    before, after = model(tokens)[0], model(changed)[0]
    assert torch.equal(before[:, :cut], after[:, :cut])
    assert not torch.equal(before[:, cut], after[:, cut])


@given(configs(), st.sampled_from([1, 1, 2, 3, 5]))
def test_cached_steps_equal_one_pass(config, size):
    model, tokens = random_model(config), random_tokens(30)
    state, parts = None, []
    for part in tokens.split(size, dim=1):
        logits, state = model(part, state)
        parts.append(logits)
    assert_close(torch.cat(parts, 1), model(tokens)[0], **CLOSE)


@given(configs(kinds=["plain"]))
def test_a_full_window_keeps_its_newest_half(config):
    model, tokens = random_model(config), random_tokens(25)
    logits, start = model(tokens)[0], 0
    for end in range(1, 26):
        if end - start > config.context:
            start = end - 1 - config.context // 2
        assert_close(logits[:, end - 1], model(tokens[:, start:end])[0][:, -1], **CLOSE)


@given(configs())
def test_state_stays_bounded(config):
    model, state = random_model(config), None
    for part in random_tokens(150).split(3, dim=1):
        with torch.no_grad():
            _, state = model(part, state)
        assert state.history.shape[1] <= config.context + config.ngram
        for layer in state.layers:
            assert layer.compressed.shape[1] <= config.compressed_memory
            assert layer.compressed.shape[1] + layer.rows.shape[1] <= config.slots
            assert layer.keys is None or layer.keys.shape[2] <= config.slots


@given(configs())
def test_a_state_can_be_continued_twice(config):
    model, tokens = random_model(config), random_tokens(9)
    _, state = model(tokens)
    assert torch.equal(model(tokens, state)[0], model(tokens, state)[0])


@given(configs(kinds=["plain"]))
def test_packed_texts_do_not_see_each_other(config):
    model = random_model(config.model_copy(update={"context": 9}))
    tokens = random_tokens(9, rows=1)
    packed = model(tokens, positions=torch.tensor([[0, 1, 2, 3, 0, 1, 2, 3, 4]]))[0]
    assert_close(packed, torch.cat([model(t)[0] for t in tokens.split([4, 5], 1)], 1), **CLOSE)


@given(st.integers(1, 4), st.integers(0, 6), st.sampled_from([1, 2]))
def test_relative_attention_equals_a_double_loop(queries, remembered, heads):
    attention = random_model(config(memory=6, heads=heads)).blocks[0].attention
    source = torch.randn(1, remembered + queries, 8)
    slots = torch.arange(remembered + queries)[None]
    earlier, own = slots[:, :remembered], slots[:, remembered:]
    past = attention.project(source[:, :remembered], earlier) if remembered else None
    found = attention(source[:, remembered:], past, Places.of(own, own, earlier), False).output

    q, k, v = (f(source[0]).view(-1, heads, 8 // heads) for f in list(attention.children())[:3])
    u, R, S = attention.relative.u, attention.relative.R, attention.relative.S
    mixed = torch.zeros_like(q)
    for h, i in product(range(heads), range(remembered, remembered + queries)):
        scores = [
            (q[i, h] + u[h, 0]) @ k[j, h] + q[i, h] @ R[h, i - j] + S[h, 0, i - j]
            for j in range(i + 1)
        ]
        mixed[i, h] = (torch.stack(scores) / (8 // heads) ** 0.5).softmax(0) @ v[: i + 1, h]
    assert_close(found[0], attention.output(mixed[remembered:].flatten(1)), **CLOSE)


def test_folded_memory_gives_the_same_scores_and_gradients_as_its_keys_and_values():
    model = random_model(config(heads=1, context=2, memory=9))
    block, layer = model.blocks[0], model(random_tokens(12))[1].layers[0]
    query, weights = torch.randn(2, 1, 2, 8), torch.rand(2, 1, 2, 9)
    found = []
    for past in (block.recall(layer), block.recall(layer, fold=False)):
        outputs = past.scores(query), past.mix(weights)
        loss = sum(output.square().sum() for output in outputs)
        found.append(
            [*outputs, *torch.autograd.grad(loss, [*block.parameters()], materialize_grads=True)]
        )
    assert isinstance(block.recall(layer), Folded)
    assert_close(*found, **CLOSE)


def test_seeded_dropout_repeats_and_keeps_the_mean():
    def dropped(*seed):
        with seeded(*seed):
            return dropout(torch.ones(100_001), 0.3, training=True)

    assert torch.equal(dropped(1, 2), dropped(1, 2))
    assert not torch.equal(dropped(1, 2), dropped(1, 3))
    assert (dropped(0) == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped(0).mean() == pytest.approx(1, abs=0.01)


def test_memory_lengths_follow_the_eviction_rule():
    model = random_model(config(context=8, memory=8, compressed_memory=128, compression_rate=3))
    state, lengths = None, []
    for segment in random_tokens(32).split(8, dim=1):
        _, state = model(segment, state)
        lengths.append((state.layers[0].rows.shape[1], state.layers[0].compressed.shape[1]))
    assert lengths == [(8, 0), (7, 3), (6, 6), (8, 8)]


def moved_by(loss, model):
    loss.backward()
    return {name for name, w in model.named_parameters() if w.grad is not None and w.grad.any()}


RECONSTRUCTED = list(product(["conv", "dilated_conv"], ["attention", "autoencoder"]))


@given(configs(["compressive"], RECONSTRUCTED))
def test_the_reconstruction_loss_reaches_the_compressor_and_nothing_else(config):
    model = random_model(config).train()
    moved = moved_by(model(random_tokens(40))[1].compression_loss, model)
    assert moved == {name for name, _ in model.named_parameters() if ".compressor." in name}


@given(configs(["compressive"], [*RECONSTRUCTED, ("conv", "bptt"), ("dilated_conv", "bptt")]))
def test_only_bptt_lets_the_language_loss_reach_the_compressor(config):
    model = random_model(config).train()
    moved = moved_by(model(random_tokens(40))[0].square().mean(), model)
    assert any(".compressor." in name for name in moved) == (config.compression_loss == "bptt")


@pytest.mark.parametrize(
    ("kind", "slots"), [("mean", [3, 5.5]), ("max", [5, 9]), ("most_used", [5, 2])]
)
def test_compressions_without_weights(kind, slots):
    compress = Compressor(config(compression=kind, compression_loss="none"))
    rows, usage = torch.tensor([[1.0, 5, 9, 2]])[..., None], torch.tensor([[0.1, 0.3, 0.2, 0.4]])
    assert compress(rows, usage).flatten().tolist() == slots


def test_most_used_keeps_the_rows_with_the_highest_mean_attention():
    shape = config(context=6, compressed_memory=3, compression="most_used", compression_loss="none")
    model, tokens = random_model(shape), random_tokens(6, rows=8)
    x, _, _, weights = model.extend(tokens, model.empty_state(8))[2][0]
    kept = model(tokens)[1].layers[0].compressed
    for row in range(8):
        ranked = sorted(range(6), key=lambda j: -weights[row, :, j:, j].mean().item())
        assert_close(kept[row], x[row, sorted(ranked[:3])])


def test_layers_start_with_different_weights():
    first, second = Transformer(config(), 10).blocks
    assert not torch.equal(first.attention.query.weight, second.attention.query.weight)


def test_position_tables_fit_the_memory_however_long():
    shape = config(layers=1, context=64, memory=4200)
    model = random_model(shape)
    assert model.blocks[0].attention.relative.R.shape[1] == 4264
    with torch.no_grad():
        logits, state = model(random_tokens(4400, rows=1))
    assert logits.isfinite().all()
    assert state.slots > 4200


@given(configs())
def test_bfloat16_gives_nearly_the_same_logits(config):
    model, tokens = random_model(config), random_tokens(config.context)
    with torch.autocast("cpu", torch.bfloat16):
        halved, _ = model(tokens)
    assert halved.dtype == torch.bfloat16
    assert (halved - model(tokens)[0]).abs().mean() < 0.1
