import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from tests.service.processes import Service, eventually, program, running
from tests.texts import names, prose


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("home")) as service:
        yield service


@pytest.fixture(scope="session")
def prose_job(service):
    return service.finish(
        service.submit(service.upload(prose())["id"], steps=120, checkpoint_every=10)
    )


@pytest.fixture(scope="session")
def names_job(service):
    dataset = service.upload("\n".join(names()), unit="line")
    return service.finish(service.submit(dataset["id"], steps=150))


@pytest.fixture(scope="session")
def redis_url():
    """On a socket, as in docker-compose.yml."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "redis.sock")
        with running(
            [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        ):
            eventually(socket.exists)
            yield f"redis+socket://{socket}"


@pytest.fixture(scope="session")
def postgres_folder():
    binaries = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        create = [binaries / "initdb", "-U", "charloom", "-A", "trust", "-E", "UTF8", "-N", "data"]
        subprocess.run(create, check=True, capture_output=True, **options)
        with running([binaries / "postgres", "-D", "data", "-h", "", "-k", folder], **options):
            ready = [
                binaries / "pg_isready",
                "-q",
                "-h",
                folder,
                "-U",
                "charloom",
                "-d",
                "postgres",
            ]
            eventually(lambda: subprocess.run(ready).returncode == 0)
            yield folder


@pytest.fixture
def postgres_url(postgres_folder):
    url, name = (
        f"postgresql+psycopg://charloom@/{{}}?host={postgres_folder}",
        f"t{uuid.uuid4().hex}",
    )
    engine = create_engine(url.format("postgres"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    engine.dispose()
    return url.format(name)
