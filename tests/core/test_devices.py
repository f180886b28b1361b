"""Lanes, ranks and accumulation share a batch out, and must not change what is learnt."""

import pytest
import torch
from torch.testing import assert_close

from model_core.config import Hardware
from model_core.errors import InputError
from model_core.text.split import make_split
from model_core.training import resuming
from model_core.training.launch import Launch
from model_core.training.presets import resolve
from model_core.training.run import Run
from model_core.training.trainer import Trainer
from tests.core.test_training import TINY, trainer_for
from tests.texts import names, prose

MEMORY = {"compressed_memory": 6}


def train(trainer, steps=4):
    for _ in range(steps):
        trainer.step(0)
    return trainer.model.state_dict()


@pytest.mark.parametrize(
    ("content", "preset", "model"),
    [(prose(), "compressive", MEMORY), (names(), "xl", {}), (names(), "glu", {"dropout": 0})],
    ids=["compressive", "padded", "packed"],
)
def test_lanes_and_accumulation_give_the_whole_batch_s_gradient(corpus_of, content, preset, model):
    corpus, totals = corpus_of(content), []
    for threads, most_rows in ((1, 33), (2, 33), (1, 9)):
        exact = {"steps": 9, "batch_size": 33, "precision": "float32"}
        trainer = trainer_for(corpus, preset, model, threads=threads, **exact)

        def limited(_, inputs, most_rows=most_rows):
            if len(inputs[0]) > most_rows:
                raise torch.OutOfMemoryError

        trainer.model.head.register_forward_pre_hook(limited)
        train(trainer, 3)
        found = trainer.gradients.of(next(trainer.batches), range(33), None, 0)
        totals.append([*found.parts, found.totals, trainer.step(0).totals])
        assert (trainer.lanes.count, trainer.gradients.turns) == (
            threads,
            4 if most_rows == 9 else 1,
        )
    for other in totals[1:]:
        assert_close(other, totals[0], atol=1e-4, rtol=1e-3)


def test_lanes_give_the_same_weights_every_time(corpus_of):
    corpus, model = corpus_of(prose()), {"dropout": 0.2, "layers": 2}
    runs = (
        train(trainer_for(corpus, "auto", model, threads=2, steps=9, batch_size=32)) for _ in "ab"
    )
    assert_close(*runs, atol=0, rtol=0)


def test_two_ranks_equal_one_process_and_resume(corpus_of, tmp_path):
    corpus = corpus_of(prose())

    def launch(devices, **files):
        training = {"steps": 12, "batch_size": 32, "warmup_steps": 1, "devices": devices}
        config = resolve(corpus, "compressive", TINY | MEMORY | {"dropout": 0.1}, training)
        return Launch(
            config=config, device="cpu", threads=2, corpus=corpus.folder, **files
        ).trainer()

    files = {"weights": tmp_path / "weights", "resume_state": tmp_path / "rest"}
    with launch(2) as first:
        list(Run(first, stopped=lambda: first.steps == 5))
        first.checkpoint().save(files["weights"])
        resuming.save(first, files["resume_state"])
    with launch(2, **files) as second:
        list(Run(second))
    with launch(1) as alone:
        list(Run(alone))
    assert (second.team.size, second.steps, alone.lanes.count) == (2, 12, 2)
    assert_close(second.model.state_dict(), alone.model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("preset", ["auto", "glu", "compressive"])
def test_no_gradient_waits_for_the_device(corpus_of, preset, monkeypatch):
    """A tensor on the meta device has no values for the host to wait for."""
    corpus = corpus_of(prose(20))
    config = resolve(corpus, preset, TINY, {"steps": 9})
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    trainer, state = Trainer(config, make_split(corpus), torch.device("meta")), None
    for step in range(3):
        batch = next(trainer.batches)
        found = trainer.gradients.of(batch, range(len(batch.inputs)), state, step)
        state = found.states[0] if found.states else None
    assert found.totals.is_meta


def test_the_model_compiles_as_one_graph(corpus_of):
    model = trainer_for(corpus_of(prose(20)), model={"layers": 2}, steps=9).model.eval()
    tokens = torch.ones(2, 8).long()
    compiled = torch.compile(model.forward, backend="eager", fullgraph=True)
    assert_close(compiled(tokens)[0], model(tokens)[0])


def test_auto_grows_with_the_time_and_the_device_but_not_beyond_the_data(corpus_of):
    def size(corpus, seconds, speed=1.5e10):
        hardware = Hardware(kind="cpu", name="", count=2, speed=speed, memory=10**11)
        model = resolve(corpus, training={"seconds": seconds}, hardware=hardware).model
        return model.layers * model.width

    large, small = corpus_of(prose() * 300), corpus_of(prose())
    assert size(large, 3) < size(large, 60) < size(large, 6000) == size(large, 60, 1.5e12)
    assert size(small, 600) == size(small, 60_000)


def test_a_job_beyond_the_worker_s_memory_is_refused(corpus_of):
    small = Hardware(kind="cpu", name="", count=2, speed=1e10, memory=10**9)
    assert resolve(corpus_of(prose()), "auto", hardware=small)
    with pytest.raises(InputError, match=r"the worker has 1\.0 GB"):
        resolve(corpus_of(prose()), "glu", hardware=small)
