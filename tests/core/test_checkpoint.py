import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from model_core.checkpoint import Checkpoint
from model_core.errors import InputError
from tests.core.test_training import trainer_for
from tests.texts import prose


def rewritten(change):
    def damage(path):
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["charloom"])
        weights = {name: weight.clone() for name, weight in load_file(path).items()}
        change(header, weights)
        save_file(weights, path, {"charloom": json.dumps(header)})

    return damage


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "damaged": lambda path: path.write_bytes(b""),
    "nor a safetensors": lambda path: torch.save({}, path),
    "not a Charloom checkpoint": lambda path: save_file({"x": torch.ones(1)}, path),
    "upgrade Charloom": rewritten(lambda header, _: header.update(format=2, more=1)),
    "do not fit": rewritten(
        lambda header, _: header["config"]["model"].update(layers=64, width=4096)
    ),
    "vocabulary": rewritten(lambda header, _: header["vocabulary"].update(characters="")),
    "not numbers": rewritten(lambda _, weights: weights["head.bias"].fill_(torch.nan)),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_bad_file_is_refused_with_its_cause(corpus_of, tmp_path, words):
    trainer_for(corpus_of(prose(5)), steps=1).checkpoint().save(path := tmp_path / "file")
    assert b"It is" not in path.read_bytes()
    DAMAGE[words](path)
    with pytest.raises(InputError, match=words):
        Checkpoint.load(path)
