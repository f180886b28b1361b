import math
from collections import Counter

import pytest

from model_core.text.ngrams import KneserNey
from model_core.text.split import make_split
from tests.texts import names, prose


def test_bigrams_against_the_formula(corpus_of):
    split = make_split(corpus_of(prose()))
    text, (held,) = prose()[: split.training_characters], split.held_out
    pairs = Counter(zip(text[-1] + text, text, strict=False))  # the text is a ring
    firsts, lasts = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)

    def chance(a, b):
        lower = (lasts[b] - 0.7 + 0.7 * len(lasts) / (len(set(text)) + 2)) / len(pairs)
        return (max(pairs[a, b] - 0.7, 0) + 0.7 * firsts[a] * lower) / text.count(a)

    expected = -sum(math.log(chance(*p)) for p in zip("\n" + held, held, strict=False)) / len(held)
    assert KneserNey(split, 2, 10**6).loss(2, 0.7) == pytest.approx(expected, abs=1e-3)


def test_records_are_counted_apart(corpus_of):
    forward, backward = (make_split(corpus_of(records)) for records in (names(), names()[::-1]))
    assert KneserNey(forward, 5, 10**6).best() == pytest.approx(
        KneserNey(backward, 5, 10**6).best()
    )
