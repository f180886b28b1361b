from collections import Counter

import numpy as np
import pytest

from model_core.errors import InputError
from model_core.text.batches import PADDING, make_batches
from model_core.text.split import check_split, make_split
from model_core.text.vocabulary import MAX_CHARACTERS, RARE_ID, Vocabulary
from model_core.training.presets import resolve
from tests.texts import names

DISTINCT = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))


def batches_of(corpus, preset, context, rows=4):
    config = resolve(corpus, preset, {"context": context}, {"batch_size": rows})
    vocabulary, split = Vocabulary.of(corpus.summary), make_split(corpus)

    def spell(ids):
        return "".join(vocabulary.symbols[id] for id in ids if id != PADDING)

    return make_batches(split, vocabulary, config), spell


@pytest.mark.parametrize("preset", ["auto", "xl"])
def test_an_epoch_shows_each_training_character_once(corpus_of, preset):
    batches, spell = batches_of(corpus_of(DISTINCT), preset, context=10)
    for _ in range(2):
        shown = "".join(spell(next(batches).targets.flat) for _ in range(9))
        assert sorted(shown) == sorted(DISTINCT[:360])


def test_rows_of_a_model_with_memory_read_on(corpus_of):
    batches, _ = batches_of(corpus_of(DISTINCT), "xl", context=10)
    first, second = next(batches), next(batches)
    assert (first.continues, second.continues) == (False, True)
    assert (first.targets[:, -1] == second.inputs[:, 0]).all()


def test_packed_records_are_whole_and_waste_little(corpus_of):
    corpus = corpus_of(names())
    batches, spell = batches_of(corpus, "auto", context=32, rows=16)
    wanted = Counter(map(corpus.record, batches.split.training_records))
    shown, padding = Counter(), []
    while shown.total() < wanted.total():
        batch = next(batches)
        shown.update(spell(batch.targets.flat).split("\0")[:-1])
        real = batch.targets != PADDING
        assert ((batch.positions == 0) == (batch.inputs == 0))[real].all()
        padding.append(1 - real.mean())
    assert shown >= wanted
    assert shown.keys() == wanted.keys()
    assert np.mean(padding) < 0.12


@pytest.mark.parametrize("preset", ["auto", "xl"])
def test_records_longer_than_the_context_are_shown_to_their_end(corpus_of, preset):
    corpus = corpus_of([DISTINCT[i : i + 25] for i in range(0, 400, 25)])
    batches, spell = batches_of(corpus, preset, context=8, rows=1)
    shown = "".join(spell(next(batches).targets.flat) for _ in range(14 * 4))
    assert sorted(shown.split("\0")[:-1]) == sorted(
        map(corpus.record, batches.split.training_records)
    )


def test_each_record_starts_from_empty_memory(corpus_of):
    batches, _ = batches_of(corpus_of(names()), "xl", context=4)
    for _ in range(100):
        batch = next(batches)
        starts = (batch.inputs == 0) & (batch.targets != PADDING)
        assert not starts[:, 1:].any()
        assert (starts[:, 0] != batch.continues).all()


def test_the_split_is_drawn_from_the_whole_file_and_keeps_duplicates_together(corpus_of):
    corpus = corpus_of(sorted(names() * 3))
    split = make_split(corpus)
    training = [corpus.record(index) for index in split.training_records]
    assert not set(training) & set(split.held_out)
    assert sorted(training + split.held_out) == sorted(names() * 3)
    assert len(split.held_out) == pytest.approx(180, abs=10)
    assert len({name[0] for name in split.held_out}) >= 10
    assert split.training_characters == sum(len(name) + 1 for name in training)


@pytest.mark.parametrize("records", [["a"] * 99 + ["b"], ["b"] * 99 + ["a"]])
def test_two_different_records_are_enough(corpus_of, records):
    split = make_split(corpus_of(records))
    assert split.held_out
    assert len(split.training_records)


def test_a_validation_dataset_takes_its_records_out_of_training(corpus_of):
    corpus = corpus_of(["ab", "cd", "ef", "cd"])
    split = make_split(corpus, validation=corpus_of(["cd", "xy"]))
    assert (split.training_records.tolist(), split.held_out) == ([0, 2], ["cd", "xy"])


@pytest.mark.parametrize(
    ("content", "validation", "message"),
    [
        ("short", None, "at least 20"),
        (["same", "same"], None, "at least 2 different"),
        (["a", "b"], "continuous", "both records"),
        (["a", "b"], ["b", "a"], "none is left"),
    ],
)
def test_impossible_splits_are_refused(corpus_of, content, validation, message):
    with pytest.raises(InputError, match=message):
        check_split(corpus_of(content), None, validation and corpus_of(validation))


def test_the_rarest_characters_share_one_entry(corpus_of):
    common = "".join(map(chr, range(0x4E00, 0x4E00 + MAX_CHARACTERS)))
    rare = "".join(map(chr, range(0x20000, 0x30000)))
    corpus = corpus_of(rare + common * 2)
    vocabulary = Vocabulary.of(corpus.summary)
    assert vocabulary.characters == common
    assert set(vocabulary.encode(rare)) == {RARE_ID}
    assert corpus.text(0, len(rare)) == rare
