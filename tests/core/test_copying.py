import random
from difflib import SequenceMatcher

import pytest

from model_core.text import copying
from model_core.text.copying import SHORTEST_COPY, CopyFinder


@pytest.mark.parametrize("extra", [0, 300, 70_000], ids=["1 byte", "2 bytes", "4 bytes"])
def test_the_longest_copy_is_the_longest_common_substring(corpus_of, monkeypatch, extra):
    monkeypatch.setattr(copying, "WORDS_PER_SCAN", 50 + extra // 10)
    rng = random.Random(extra)
    source = "".join(rng.choices("ab c", k=1003))
    finder = CopyFinder(corpus_of("".join(map(chr, range(0x20000, 0x20000 + extra))) + source))
    for _ in range(60):
        starts = [rng.choice([0, 985, rng.randrange(1000)]) for _ in range(3)]
        text = rng.choice(["", "é"]).join(source[i : i + rng.randint(1, 40)] for i in starts)
        expected = SequenceMatcher(None, text, source, autojunk=False).find_longest_match().size
        start, length = finder.longest_copy(text)
        assert length == (expected if expected >= SHORTEST_COPY else 0)
        assert text[start : start + length] in source


def test_a_record_is_copied_only_if_it_is_there_whole(corpus_of):
    finder = CopyFinder(corpus_of(["anna", "bo"]))
    found = [finder.has_record(name) for name in ("anna", "bo", "ann", "Anna", "annabo")]
    assert found == [True, True, False, False, False]
