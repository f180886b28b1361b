from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.store import from_url
from sqlalchemy import URL
from sqlalchemy.orm import sessionmaker

from model_core.text.corpus import Corpus
from workers.settings import Settings
from workers.store.blobs import Blobs
from workers.store.database import connect

WEIGHTS_FILE = "model.safetensors"
RESUME_FILE = "resume.safetensors"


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
    def __init__(self, settings: Settings) -> None:
        self.engine = connect(settings.database_url or _private_sqlite(settings))
        self.transaction = sessionmaker(self.engine, expire_on_commit=False).begin
        url = settings.storage_url
        if url and urlsplit(url).scheme in ("", "file"):
            self.blobs = Blobs(Path(url2pathname(urlsplit(url).path)))
        else:
            self.blobs = Blobs(settings.path("blobs"), from_url(url) if url else None)

    def corpus(self, dataset: str) -> Corpus:
        return Corpus(self.blobs.open(dataset_key(dataset)))

    def weights(self, checkpoint: str) -> Path:
        return self.blobs.open(weights_key(checkpoint)) / WEIGHTS_FILE

    def resume_state(self, checkpoint: str) -> Path:
        return self.blobs.open(resume_key(checkpoint)) / RESUME_FILE

    def delete_checkpoint_files(self, checkpoints: list[str]) -> None:
        self.blobs.delete(*map(weights_key, checkpoints), *map(resume_key, checkpoints))
