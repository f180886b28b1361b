"""Recalling a letter from beyond Transformer-XL's reach, with the same number of attended slots.

A record is a capital letter, a run of dots, a question mark, and the same letter again. Two
layers of 24 remembered rows carry a character at most 2 x 24 + 7 = 55 places. The compressive
model's 8 rows and 16 slots of 4 hold at least the last 72.

Usage: python -m benchmarks.recall
"""

import random
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.service import fresh_service, train

LETTERS = "ABCDEFGHIJKLMNOP"
DISTANCES = {"near": range(2, 21), "far": range(60, 71)}
SHAPE = {"layers": 2, "width": 48, "ff_width": 96, "context": 8}
MEMORIES = {
    "xl": {"memory": 24},
    "compressive": {"memory": 8, "compressed_memory": 16, "compression_rate": 4},
}
TRAINING = {
    "steps": 400,
    "unroll": 10,  # a whole record in each step
    "optimizer": "muon",  # Adam had not found so sparse a signal after 1,000 steps
    "learning_rate": 0.01,
    "warmup_steps": 50,
    "schedule": "linear_decay",
}
SEEDS = range(3)
QUESTIONS = 300


def make_record(rng: random.Random, distances: range) -> str:
    """Of one length, so that near and far letters share every batch."""
    letter, distance = rng.choice(LETTERS), rng.choice(distances)
    return letter.ljust(distance, ".").rjust(70, ".") + f"?{letter}"


def main() -> None:
    rng = random.Random(0)
    records = [make_record(rng, far) for _ in range(10_000) for far in DISTANCES.values()]
    questions = {
        name: [make_record(rng, distances) for _ in range(QUESTIONS)]
        for name, distances in DISTANCES.items()
    }
    print(f"Chance is {1 / len(LETTERS):.1%}.")
    with fresh_service() as (client, _), TemporaryDirectory() as folder:
        (path := Path(folder, "recall.txt")).write_text("\n".join(records))
        dataset = client.upload(path, unit="line")["id"]

        def right(job: str, record: str) -> bool:
            reply = client.post("/generate", checkpoint=job, prompt=record[:-1], max_chars=1)
            return bool(reply["data"][0]["text"] == record[-1])

        for preset, memory in MEMORIES.items():
            for seed in SEEDS:
                settings = {"model": SHAPE | memory, "training": TRAINING | {"seed": seed}}
                job = train(client, dataset=dataset, preset=preset, **settings)
                scores = [
                    f"{name} {fmean(right(job['id'], record) for record in asked):.1%}"
                    for name, asked in questions.items()
                ]
                print(f"{preset}, seed {seed}, {job['train_seconds']:.0f} s:", *scores, flush=True)


if __name__ == "__main__":
    main()
