"""All of the containers that can be checked without an engine."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.service.processes import CHARLOOM, Service, eventually, program, running
from tests.service.servers import Redis
from tests.texts import prose

ROOT = Path(__file__).parent.parent.parent


def services(*options):
    command = [
        program("docker-compose"),
        "-f",
        "docker-compose.yml",
        *options,
        "config",
        "--format",
        "json",
    ]
    done = subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, check=True
    )
    return json.loads(done.stdout)["services"]


def test_hadolint_finds_nothing():
    subprocess.run([program("hadolint"), ROOT / "Dockerfile"], check=True)


def test_the_stack_is_closed_and_keeps_its_data():
    stack = services()
    (port,) = stack["api"]["ports"]
    assert port["host_ip"] == "127.0.0.1"
    assert [name for name, service in stack.items() if "ports" in service] == ["api"]
    assert "password" not in json.dumps(stack).lower()
    assert "\nUSER 1000\n" in (ROOT / "Dockerfile").read_text()
    for service in stack.values():
        assert service["healthcheck"]["test"]
        assert "container_name" not in service  # which would forbid --scale
        assert {volume["type"] for volume in service["volumes"]} == {"volume"}
        assert "build" in service or (service["network_mode"], service["user"] != "root") == (
            "none",
            True,
        )


def test_each_gpu_gets_a_worker():
    stack = services("-f", "docker-compose.gpu.yml", "--profile", "4-gpus")
    workers = [
        service for service in stack.values() if service.get("command") == ["charloom", "worker"]
    ]
    cards = [w["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"] for w in workers]
    assert sorted(cards) == [["0"], ["1"], ["2"], ["3"]]
    assert all(worker["environment"] == stack["api"]["environment"] for worker in workers)


def test_its_commands_and_environment_work_natively(tmp_path, postgres):
    stack = services()
    postgres.new_database(stack["postgres"]["environment"]["POSTGRES_USER"])
    with Redis(stack["redis"]["command"][1:]) as redis:
        mounts = {volume["source"]: volume["target"] for volume in stack["api"]["volumes"]}

        def local(text):
            text = text.replace(mounts["redis-socket"], str(redis.folder))
            return text.replace(mounts["postgres-socket"], str(postgres.folder))

        name, *words = stack["api"]["command"]
        api = Service(tmp_path, " ".join(words).replace("0.0.0.0", "127.0.0.1"))
        api.env |= {
            key: local(value) for key, value in stack["api"]["environment"].items() if value
        }

        def healthy(service):
            kind, python, *rest = stack[service]["healthcheck"]["test"]
            assert (name, kind, python) == ("charloom", "CMD", "python")
            rest = [word.replace("http://127.0.0.1:8000", api.url) for word in rest]
            return not subprocess.run(
                [sys.executable, *rest], env=api.env | {"no_proxy": "*"}
            ).returncode

        with api:
            assert (healthy("api"), healthy("worker")) == (True, False)
            with running([CHARLOOM, *stack["worker"]["command"][1:]], env=api.env):
                job = api.finish(api.submit(api.upload(prose())["id"], steps=5))
                eventually(lambda: healthy("worker"))
            assert len(api.text(job["id"], max_chars=20)) == 20
            assert api.http.get("/jobs", headers={"Host": "api:8000"}).is_success
            assert not list(tmp_path.glob("*.db"))
