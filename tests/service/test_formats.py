"""What each format version stored must always open. The files under formats/ never change."""

import json
import shutil
from pathlib import Path

import pytest

from tests.service.processes import Service

FORMATS = Path(__file__).parent.parent / "formats"


@pytest.mark.parametrize("version", sorted(path.name for path in FORMATS.glob("[0-9]*")))
def test_a_stored_folder_opens_whole(tmp_path, version):
    shutil.copytree(FORMATS / version / "home", tmp_path / "home")
    expected = json.loads((FORMATS / version / "expected.json").read_text())
    with Service(tmp_path / "home") as service:
        for id, text in expected["datasets"].items():
            assert service.http.get(f"/datasets/{id}/file").text == text
        for id, facts in expected["checkpoints"].items():
            (file,) = (FORMATS / version).glob(f"home/blobs/checkpoints/{id}/*")
            imported = service.http.post("/checkpoints", files={"file": file.read_bytes()}).json()
            for checkpoint in (id, imported["id"]):
                (score,) = service.post("/score", checkpoint=checkpoint, texts=[facts["text"]])[
                    "data"
                ]
                assert score["logprobs"] == pytest.approx(facts["logprobs"], abs=1e-3)
        assert service.get(f"/experiments/{expected['experiment']}")["status"] == "succeeded"
        service.post(f"/jobs/{expected['paused']}/resume")
        resumed = service.finish(expected["paused"])
        assert resumed["val_loss"] == pytest.approx(expected["val_loss_once_resumed"], abs=0.01)
