"""Redis, PostgreSQL and an S3 server, each on a socket or on loopback, in a folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store
from sqlalchemy import create_engine

from tests.service.processes import eventually, program


class Server:
    options = {}  # noqa: RUF012
    stop_signal = signal.SIGINT

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.command = self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, cwd=self.folder, **quiet, **self.options)
        try:
            eventually(self.ready)
        except AssertionError:
            self.stop()
            raise

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Redis(Server):
    def __init__(self, arguments=("--port", "0", "--unixsocket", "/data/redis.sock", "--save", "")):
        self.arguments = arguments

    def prepare(self):
        self.url = f"redis+socket://{self.folder}/redis.sock"
        arguments = [word.replace("/data", str(self.folder)) for word in self.arguments]
        return [program("redis-server"), *arguments]

    def ready(self):
        return (self.folder / "redis.sock").exists()

    def ask(self, *words):
        command = [program("redis-cli"), "-s", self.folder / "redis.sock", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Postgres(Server):
    def prepare(self):
        initdb = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
        self.binaries = initdb.parent
        if os.geteuid() == 0:  # it refuses to run as root
            self.options = {"user": "postgres"}
            shutil.chown(self.folder, "postgres")
        create = [initdb, "-U", "charloom", "-A", "trust", "-E", "UTF8", "-N", "data"]
        subprocess.run(create, check=True, capture_output=True, cwd=self.folder, **self.options)
        return [self.binaries / "postgres", "-D", "data", "-h", "", "-k", self.folder]

    def ready(self):
        where = ["-h", self.folder, "-U", "charloom", "-d", "postgres"]
        return subprocess.run([self.binaries / "pg_isready", "-q", *where]).returncode == 0

    def new_database(self, name=None):
        url = f"postgresql+psycopg://charloom@/{{}}?host={self.folder}"
        name = name or f"t{uuid.uuid4().hex}"
        engine = create_engine(url.format("postgres"), isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        engine.dispose()
        return url.format(name)


class Seaweed(Server):
    stop_signal = signal.SIGKILL

    def prepare(self):
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in names]
        ports = {name: s.getsockname()[1] for name, s in zip(names, listeners, strict=True)}
        for listener in listeners:
            listener.close()
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        keys = {name: uuid.uuid4().hex for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        self.environment = keys | {
            "AWS_ENDPOINT": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }
        self.options = {"env": keys | dict.fromkeys(["HOME", "TMPDIR"], str(self.folder))}
        fixed = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-master.telemetry=false"]
        small = ["-master.volumeSizeLimitMB=16", "-volume.max=50", "-volume.minFreeSpace=0"]
        unused = ["-s3.port.iceberg=0"]
        numbered = [f"-{name}={port}" for name, port in ports.items()]
        return [program("weed"), "server", *fixed, *small, *unused, *numbered]

    def bucket(self):
        """SeaweedFS makes it on the first write."""
        settings = {
            name.lower(): self.environment[name] for name in self.environment if "AWS" in name
        }
        options = {"allow_http": settings.pop("aws_allow_http")}
        return S3Store(
            "bucket", config=settings, client_options=options, retry_config={"max_retries": 0}
        )

    def ready(self):
        with suppress(BaseError):
            return self.bucket().put("ready", b"1")

    def keys(self, prefix):
        return [entry["path"] for entry in self.bucket().list(prefix).collect()]
