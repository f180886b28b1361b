"""Small corpora with enough structure to be learnt in a moment."""

import random

WORDS = ["loom", "thread", "weaves", "the", "warp", "and", "weft", "shuttle", "over", "under"]
SYLLABLES = ["ka", "ri", "mo", "lu", "sen", "da", "vi", "to", "nel", "ba", "zo", "pe"]


def prose(lines=400):
    rng = random.Random(0)
    return "".join(f"It is {' '.join(rng.choices(WORDS, k=6))}.\n" for _ in range(lines))


def names(count=600):
    rng = random.Random(0)
    return ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(count)]
