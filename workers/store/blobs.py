"""Folders of files that never change once stored."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from obstore.exceptions import BaseError as RemoteError
from obstore.store import ObjectStore, from_url

LOCKING_SECONDS = 5  # a draft this new may not have its lock yet
STORAGE_ERRORS = OSError, RemoteError


def bucket(url: str) -> ObjectStore:
    # By default a whole download must end in 30 s. As arguments, these would hide AWS_ALLOW_HTTP.
    os.environ.setdefault("AWS_TIMEOUT", "1h")
    os.environ.setdefault("AWS_READ_TIMEOUT", "30s")
    return from_url(url, retry_config={"retry_timeout": timedelta(seconds=20)})


class Blobs:
    """They live under `root`; with a `remote` store they live there, and `root` holds copies."""

    def __init__(self, root: Path, remote: ObjectStore | None = None) -> None:
        self.root, self.remote = root, remote
        self.drafts = root / "drafts"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.drafts.mkdir(exist_ok=True)

    def drop_abandoned_drafts(self) -> None:
        """A draft's lock ends with its process, however that dies."""
        for draft in self.drafts.iterdir():
            with suppress(FileNotFoundError, BlockingIOError):
                if time.time() - draft.stat().st_mtime > LOCKING_SECONDS:
                    with (draft / "lock").open("a") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(draft)

    def copies(self) -> list[str]:
        """The keys of which this host holds only a copy."""
        folders = self.root.glob("*/*") if self.remote else []
        return [f"{f.parent.name}/{f.name}" for f in folders if f.parent != self.drafts]

    def drop_copy(self, key: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / key)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Over NFS, other hosts see a lock on a file, but not one on a folder.
        with TemporaryDirectory(dir=self.drafts) as draft, Path(draft, "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (folder := Path(draft, "files")).mkdir(mode=0o700)
            yield folder

    @contextmanager
    def create(self, key: str) -> Iterator[Path]:
        """A folder to fill. It appears under `key` whole and synced, or not at all."""
        with self.scratch() as draft:
            yield draft
            if self.remote:
                for file in draft.iterdir():
                    self.remote.put(f"{key}/{file.name}", file)
            self._publish(draft, key)

    def open(self, key: str) -> Path:
        folder = self.root / key
        if self.remote and not folder.exists():
            with self.scratch() as draft:
                for name in self._remote_names(key):
                    with (draft / name.rpartition("/")[2]).open("wb") as file:
                        file.writelines(self.remote.get(name))
                if any(draft.iterdir()):
                    with suppress(OSError):  # another process fetched it first
                        self._publish(draft, key)
        if not folder.exists():
            raise FileNotFoundError(f"{key} is missing from the storage.")
        return folder

    def delete(self, key: str) -> None:
        if self.remote and (names := self._remote_names(key)):
            self.remote.delete(names)
        self.drop_copy(key)

    def _remote_names(self, key: str) -> list[str]:
        assert self.remote
        return [entry["path"] for entry in self.remote.list(key).collect()]

    def _publish(self, draft: Path, key: str) -> None:
        target = self.root / key
        target.parent.mkdir(exist_ok=True)
        for path in [*draft.iterdir(), draft]:
            _sync(path)
        draft.rename(target)
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
