import math
from itertools import pairwise

import pytest
import torch

from model_core.checkpoint import Checkpoint
from model_core.errors import InputError
from model_core.sampling.scoring import score
from model_core.text.split import make_split
from model_core.training import resuming
from model_core.training.events import CheckpointDue, Metrics, Sample
from model_core.training.presets import resolve
from model_core.training.run import DivergedError, Run
from model_core.training.schedules import learning_rate
from model_core.training.trainer import Trainer
from tests.core.models import COMPRESSIONS, FEED_FORWARDS
from tests.texts import names, prose

TINY = {"layers": 1, "width": 16, "heads": 2, "ff_width": 16, "context": 8}
QUICK = {"batch_size": 4, "warmup_steps": 1, "sample_chars": 5}
CPU = torch.device("cpu")


def trainer_for(corpus, preset="auto", model=(), base=None, threads=1, **training):
    shape = {} if base else TINY | dict(model)
    config = resolve(corpus, preset, shape, QUICK | training, base and base.header)
    return Trainer(config, make_split(corpus), CPU, base, threads=threads)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def compressive(compression, loss):
    return {"compression": compression, "compression_loss": loss, "compressed_memory": 6}


@pytest.mark.parametrize("content", [prose(60), names(200)], ids=["text", "records"])
@pytest.mark.parametrize(
    ("preset", "model"),
    [("auto", {}), ("glu", {}), ("xl", {})]
    + [("compressive", compressive(*pair) | {"context": 4, "memory": 3}) for pair in COMPRESSIONS],
    ids=str,
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(
    corpus_of, tmp_path, content, preset, model
):
    corpus = corpus_of(content)
    unbroken = trainer_for(corpus, preset, model | {"dropout": 0.2}, steps=14)
    list(Run(unbroken))

    first = trainer_for(corpus, preset, model | {"dropout": 0.2}, steps=14)
    assert list(Run(first, stopped=lambda: first.steps == 7))[-1] == CheckpointDue(7, None)
    first.checkpoint().save(tmp_path / "weights")
    resuming.save(first, tmp_path / "rest")
    second = Trainer(first.config, first.split, CPU, Checkpoint.load(tmp_path / "weights"))
    resuming.load(second, tmp_path / "rest")
    list(Run(second))

    assert second.steps == 14
    torch.testing.assert_close(
        second.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0
    )


@pytest.mark.parametrize("feed_forward", FEED_FORWARDS)
@pytest.mark.parametrize(("compression", "loss"), COMPRESSIONS)
def test_every_compression_trains_with_every_feed_forward(
    corpus_of, compression, loss, feed_forward
):
    model = compressive(compression, loss) | {"feed_forward": feed_forward}
    trainer = trainer_for(corpus_of(prose(10)), "compressive", model, steps=12, learning_rate=0.02)
    untrained = score(trainer.model.eval(), trainer.vocabulary, trainer.split.held_out).loss
    events = list(Run(trainer))
    assert events[-1].val_loss < untrained
    reported = only(Metrics, events)[-1].compression_loss
    assert (reported is not None) == (loss in ("attention", "autoencoder"))


@pytest.mark.parametrize("preset", ["auto", "glu", "compressive"])
def test_training_in_bfloat16_keeps_float32_weights(corpus_of, preset):
    trainer = trainer_for(
        corpus_of(prose(30)), preset, steps=25, precision="bfloat16", learning_rate=0.01
    )
    assert list(Run(trainer))[-1].val_loss < math.log(trainer.vocabulary.size) - 0.3
    assert {weight.dtype for weight in trainer.model.parameters()} == {torch.float32}


def test_events_come_at_their_intervals_and_validation_is_scoring(corpus_of):
    intervals = {"checkpoint_every": 12, "sample_every": 10, "metrics_every": 5}
    trainer = trainer_for(corpus_of(prose()), steps=30, **intervals)
    events = list(Run(trainer))
    assert [event.step for event in only(CheckpointDue, events)] == [12, 24, 30]
    assert [event.step for event in only(Sample, events)] == [10, 20, 30]
    assert {event.step for event in only(Metrics, events)} >= set(range(5, 31, 5))
    held_out = prose()[int(len(prose()) * 0.9) :]
    assert events[-1].val_loss == score(trainer.model, trainer.vocabulary, [held_out]).loss


def test_a_checkpoint_holds_its_vocabulary_and_loads_with_dropout_off(corpus_of, tmp_path):
    trainer = trainer_for(corpus_of(prose()), "compressive", {"dropout": 0.5}, steps=3)
    val_loss = list(Run(trainer))[-1].val_loss
    trainer.checkpoint().save(tmp_path / "file")
    loaded = Checkpoint.load(tmp_path / "file")
    assert loaded.header.vocabulary.characters == trainer.vocabulary.characters
    assert score(loaded.model, loaded.header.vocabulary, trainer.split.held_out).loss == val_loss


def test_no_more_than_thirty_seconds_of_work_are_ever_unsaved(corpus_of, monkeypatch):
    trainer = trainer_for(corpus_of(prose()), steps=200, checkpoint_every=10**6)
    monkeypatch.setattr("time.perf_counter", lambda: trainer.steps)
    steps = [0] + [event.step for event in only(CheckpointDue, Run(trainer))]
    assert steps[-1] == 200
    assert max(after - before for before, after in pairwise(steps)) <= 30


def test_a_budget_in_epochs(corpus_of):
    trainer = trainer_for(corpus_of(prose(50)), epochs=2)
    list(Run(trainer))
    assert 0 <= trainer.characters - 2 * trainer.split.training_characters < 32


def test_a_budget_in_seconds_leaves_time_to_validate(corpus_of, monkeypatch):
    trainer = trainer_for(corpus_of(prose()), seconds=100)
    tokens = []
    trainer.model.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].numel()))
    monkeypatch.setattr("time.perf_counter", lambda: trainer.steps / 4 + sum(tokens) / 500)
    run = Run(trainer)
    list(run)
    assert run.finished
    assert run.seconds == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize("preset", ["auto", "glu", "xl", "compressive"])
@pytest.mark.parametrize("content", [prose()[:200], names(9), "ab" * 10], ids=len)
def test_tiny_data_still_gives_a_checkpoint(corpus_of, preset, content):
    corpus = corpus_of(content)
    config = resolve(corpus, preset, {"layers": 1, "width": 16, "ff_width": 16}, {"steps": 3})
    assert math.isfinite(list(Run(Trainer(config, make_split(corpus), CPU)))[-1].val_loss)


def test_one_huge_loss_is_survived_but_nan_is_not(corpus_of):
    trainer = trainer_for(corpus_of(prose()), steps=60, checkpoint_every=20)

    def sabotage(_module, _inputs, logits):
        if not trainer.model.training:
            return logits
        return logits * {10: 1e6, 44: math.nan}.get(trainer.steps, 1)

    trainer.model.head.register_forward_hook(sabotage)
    events = []
    with pytest.raises(DivergedError, match=r"at step 45\. Try a lower learning_rate"):
        events.extend(Run(trainer))
    assert [event.step for event in only(CheckpointDue, events)] == [20, 40]
    assert all(math.isfinite(event.loss) for event in only(Metrics, events))


def test_fine_tuning_keeps_old_entries_and_adds_new_ones(corpus_of):
    old = trainer_for(corpus_of(names()), steps=10)
    list(Run(old))
    new = trainer_for(corpus_of(["Ärger", "Öl", "kari"]), base=old.checkpoint(), steps=1)
    assert new.vocabulary.characters.startswith(old.vocabulary.characters)
    assert set(new.vocabulary.characters) - set(old.vocabulary.characters) == set("ÄÖg")
    ids = torch.from_numpy(old.vocabulary.opening("karimo"))[None]
    before, after = old.model.eval()(ids)[0], new.model.eval()(ids)[0]
    torch.testing.assert_close(after[..., : old.vocabulary.size], before)
    with pytest.raises(InputError, match="keeps the checkpoint's width"):
        resolve(new.split.corpus, None, {"width": 32}, {}, old.checkpoint().header)


@pytest.mark.parametrize("step", [1, 700, 2000, 50_000])
def test_the_reference_schedules(corpus_of, step):
    corpus = corpus_of(prose(5))
    noam = 512**-0.5 * min(step**-0.5, step * 2000**-1.5)
    assert learning_rate(resolve(corpus, "glu").training, step, 0.5) == pytest.approx(noam)
    warmed = 2.5e-4 * min(step / 2000, 1)
    assert learning_rate(resolve(corpus, "compressive").training, step, 0.5) == pytest.approx(
        warmed
    )
