"""Folders of files that never change once stored."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from obstore.store import ObjectStore

ABANDONED_SECONDS = 24 * 3600


class Blobs:
    """They live under `root`; with a `remote` store they live there, and `root` holds copies."""

    def __init__(self, root: Path, remote: ObjectStore | None = None) -> None:
        self.root, self.remote = root, remote
        self.drafts = root / "drafts"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.drafts.mkdir(exist_ok=True)
        for draft in self.drafts.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(draft)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.drafts) as folder:
            yield Path(folder)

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

    def delete(self, *keys: str) -> None:
        for key in keys:
            if self.remote:
                self.remote.delete(self._remote_names(key))
            with suppress(FileNotFoundError):
                shutil.rmtree(self.root / key)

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
