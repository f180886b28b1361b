import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from sqlalchemy import URL, delete, select, update
from sqlalchemy.orm import Session, sessionmaker

from model_core.text.corpus import Corpus
from workers.settings import Settings
from workers.store.blobs import STORAGE_ERRORS, Blobs, bucket
from workers.store.database import Now, connect
from workers.store.tables import Checkpoint, Dataset, Garbage, Receipt

WEIGHTS_FILE = "model.safetensors"
RESUME_FILE = "resume.safetensors"
UNCLAIMED_SECONDS = 3600
SWEEP_SECONDS = 20
RECEIPT_SECONDS = 24 * 3600
log = logging.getLogger(__name__)


def dataset_key(dataset: str) -> str:
    return f"datasets/{dataset}"


def weights_key(checkpoint: str) -> str:
    return f"checkpoints/{checkpoint}"


def resume_key(checkpoint: str) -> str:
    return f"resume/{checkpoint}"


def _private_sqlite(settings: Settings) -> URL:
    """It holds previews of users' text, and the data folder may be one that others can enter."""
    path = settings.path("charloom.db")
    if not path.exists():
        path.touch(mode=0o600)
    return URL.create("sqlite", database=str(path))


class Store:
    def __init__(self, settings: Settings, idle_seconds: int = 0) -> None:
        self.engine = connect(settings.database_url or _private_sqlite(settings), idle_seconds)
        self.transaction = sessionmaker(self.engine, expire_on_commit=False).begin
        url = settings.storage_url
        if url and urlsplit(url).scheme in ("", "file"):
            self.blobs = Blobs(Path(url2pathname(urlsplit(url).path)))
        elif url:
            self.blobs = Blobs(settings.path("copies"), bucket(url))
        else:
            self.blobs = Blobs(settings.path("blobs"))

    @contextmanager
    def create(self, key: str) -> Iterator[Path]:
        """A folder to fill. It is garbage, unless `keep` is committed with the row that owns it."""
        with self.transaction() as session:
            session.merge(Garbage(key=key, due=Now() + UNCLAIMED_SECONDS))
        with self.blobs.create(key) as folder:
            yield folder

    def corpus(self, dataset: str) -> Corpus:
        return Corpus(self.blobs.open(dataset_key(dataset)))

    def weights(self, checkpoint: str) -> Path:
        return self.blobs.open(weights_key(checkpoint)) / WEIGHTS_FILE

    def resume_state(self, checkpoint: str) -> Path:
        return self.blobs.open(resume_key(checkpoint)) / RESUME_FILE

    def collect(self) -> None:
        """Delete the garbage that is due, up to a failure. What failed is tried last next time."""
        with self.transaction() as session:
            due = select(Garbage.key).where(Garbage.due < Now()).order_by(Garbage.due)
            keys = session.scalars(due).all()
        for batch in (keys[first : first + 500] for first in range(0, len(keys), 500)):
            gone = list(takewhile(self._deleted, batch))
            with self.transaction() as session:
                session.execute(delete(Garbage).where(Garbage.key.in_(gone)))
                if len(gone) < len(batch):
                    session.execute(
                        update(Garbage).filter_by(key=batch[len(gone)]).values(due=Now())
                    )
                    return

    def _deleted(self, key: str) -> bool:
        try:
            self.blobs.delete(key)
        except STORAGE_ERRORS as error:
            log.warning("Will try again to delete %s: %s", key, error)
            return False
        return True

    def sweep(self) -> None:
        """Clear up after processes that died, and after deletions on other hosts."""
        self.blobs.drop_abandoned_drafts()
        self.collect()
        copies = self.blobs.copies()
        with self.transaction() as session:
            session.execute(delete(Receipt).where(Receipt.created_at < Now() - RECEIPT_SECONDS))
            wanted = owned_keys(session) if copies else set()
        for key in set(copies) - wanted:
            self.blobs.drop_copy(key)


def keep(session: Session, key: str) -> None:
    claimed = delete(Garbage).where(Garbage.key == key, Garbage.due > Now() + 60)
    if not session.scalar(claimed.returning(Garbage.key)):
        raise TimeoutError(f"{key} took so long to store that it was given up.")


def discard(session: Session, keys: Iterable[str]) -> None:
    """They go with the next `collect` after this is committed."""
    for key in keys:
        session.merge(Garbage(key=key, due=0))


def owned_keys(session: Session) -> set[str]:
    keys = set(session.scalars(select(Garbage.key)))
    keys.update(map(dataset_key, session.scalars(select(Dataset.id))))
    keys.update(map(weights_key, session.scalars(select(Checkpoint.id))))
    keys.update(map(resume_key, session.scalars(select(Checkpoint.id).where(Checkpoint.resumable))))
    return keys
