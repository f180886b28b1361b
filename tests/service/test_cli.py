import csv
import json
import re
import socket
import subprocess
import sys

import pytest

from charloom.cli.terminal import harmless
from tests.service.processes import TINY, Service
from tests.texts import names, prose

SMALL = [word for field, value in TINY.items() for word in ("--set", f"{field}={value}")]


def test_train_a_folder_then_sample_score_list_and_delete(service, tmp_path):
    folder, new = tmp_path / "names", tmp_path / "new.txt"
    (folder / "more").mkdir(parents=True)
    (folder / "a.txt").write_text("\r\n".join(names()[:300]), encoding="utf-16")
    (folder / "more/b.txt").write_text("\n".join(names()[300:]))
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")

    trained = service.cli("train", folder, "--unit", "line", "--steps", 80, *SMALL)
    assert "600 records" in trained.stderr
    assert re.search(r"100% .*\n(.*\n)*.*validation loss \d", trained.stderr)
    assert len(trained.stdout.split()) == 10
    job = re.search(r"job_\w+", trained.stderr)[0]

    stored = service.get("/datasets")
    misspelt = service.cli(
        "train", folder, "--unit", "line", "--set", "layer=1", "--detach", status=1
    )
    assert "Did you mean layers?" in misspelt.stderr
    service.cli("train", folder, "--unit", "line", "--steps", 0, status=1)
    assert service.get("/datasets") == stored

    service.cli("sample", service.get(f"/jobs/{job}")["name"], "-n", 50, "--novel-only", "-o", new)
    assert len(set(new.read_text().splitlines()) - set(names())) == 50
    marked = json.loads(service.cli("sample", job, "-n", 30, "-t", 1, "--json").stdout)["data"]
    assert [sample["copied"] for sample in marked] == [s["text"] in names() for s in marked]
    assert service.cli("sample", job, "-p", "ka").stdout == f"ka{service.text(job, prompt='ka')}\n"
    usual, odd, *rest = service.cli(
        "score", job, new, "--keep-order", "--text", "karimo", "--text", "kkkk"
    ).stdout.splitlines()
    assert float(usual.split("\t")[0]) < float(odd.split("\t")[0])
    assert len(rest) == 50

    assert json.loads(service.cli("jobs", "--json").stdout)[0]["id"] == job
    assert service.checkpoints(job)[0]["id"] in service.cli("checkpoints", job).stdout
    service.cli("delete", job)
    assert f"There is no job '{job}'" in service.cli("sample", job, status=1).stderr


def test_a_checkpoint_moves_and_runs_with_no_server(service, names_job, tmp_path):
    lines, table = tmp_path / "lines.txt", tmp_path / "out.csv"
    file = service.cli("download", names_job["id"], tmp_path).stdout.strip()
    imported = service.cli("import", file).stdout.strip()
    nowhere = Service(tmp_path / "no server")
    options = "-n", 5, "-t", 1, "--seed", 3
    assert (
        nowhere.cli("sample", file, *options).stdout
        == service.cli("sample", imported, *options).stdout
    )

    lines.write_text("karimo\r\n=1+1\r\n\r\nkakkk\r\n", encoding="utf-16")
    nowhere.cli("score", file, lines, "-o", table)
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [(r["number"], r["text"]) for r in rows] == [
        ("2", "'=1+1"),
        ("3", "kakkk"),
        ("1", "karimo"),
    ]
    ranked = map(
        json.loads, service.cli("score", imported, lines, "--format", "jsonl").stdout.splitlines()
    )
    assert [r["loss"] for r in ranked] == pytest.approx([float(r["loss"]) for r in rows], abs=1e-4)
    assert "not a Charloom" in service.cli("import", lines, status=1).stderr


def test_compare(service, tmp_path):
    (tmp_path / "text").write_text(prose())
    options = "--vary", "feed_forward=relu,geglu", "--seeds", 2, "--steps", 5, *SMALL
    done = service.cli("compare", tmp_path / "text", *options, "-o", tmp_path / "out.json")
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [row["runs"] for row in results] == [2, 2]
    assert all(f"{row['val_loss']:.4f}" in done.stdout for row in results)


def test_a_missing_server_and_a_taken_port_are_explained(service, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        absent = Service(tmp_path, url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "charloom up" in absent.cli("jobs", status=1).stderr
    port = service.url.rpartition(":")[2]
    assert "--port" in absent.cli("up", "--port", port, status=1).stderr


def test_help_and_the_client_do_without_torch():
    code = "import sys, charloom.cli.app, charloom.client; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_control_characters_cannot_drive_the_terminal():
    assert harmless("a\x1b[2J\x9b\tb\n") == "a\\x1b[2J\\x9b\tb\n"
