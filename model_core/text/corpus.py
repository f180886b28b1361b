"""A dataset on disk: a folder of flat arrays that are written in chunks and read by mapping."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from model_core.config import Strict
from model_core.errors import InputError, TooLargeError
from model_core.text.characters import CODE_POINTS, MARKER, code_points, from_code_points

SUMMARY, TOKENS, MARKERS, HASHES = "summary.json", "tokens", "markers", "hashes"
CHUNK = 2**20
MAX_RECORD_CHARACTERS = 100_000


class Summary(Strict):
    format: Literal[1] = 1
    alphabet: str  # every distinct character, commonest first
    characters: int
    records: int  # 0 for continuous text
    longest_record: int
    sha256: str

    @property
    def token_type(self) -> np.dtype[np.unsignedinteger]:
        return np.min_scalar_type(len(self.alphabet))


class Corpus:
    """Token 0 is the marker, which precedes and follows each record; the rest is the alphabet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary = Summary.model_validate_json((folder / SUMMARY).read_bytes())
        self.tokens = np.asarray(np.memmap(folder / TOKENS, self.summary.token_type, "r"))
        self.codes = code_points(MARKER + self.summary.alphabet)

    @cached_property
    def markers(self) -> NDArray[np.int64]:
        """Where each marker stands: one more than there are records."""
        return np.asarray(np.memmap(self.folder / MARKERS, np.int64, "r"))

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        return np.asarray(np.memmap(self.folder / HASHES, np.uint64, "r"))

    def text(self, start: int, end: int) -> str:
        return from_code_points(self.codes[self.tokens[start:end]])

    def record(self, index: int) -> str:
        return self.text(self.markers[index] + 1, self.markers[index + 1])

    def items(self) -> list[str]:
        """Every record or, of continuous text, every line that is not blank."""
        whole = self.text(0, len(self.tokens))
        parts = whole.split(MARKER if self.summary.records else "\n")
        return list(filter(None, map(str.rstrip, parts)))


def hash_records(records: Sequence[str]) -> NDArray[np.uint64]:
    encoded = MARKER.join(records).encode().split(MARKER.encode())  # faster than one by one
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(records))


def write_corpus(folder: Path, chunks: Iterable[str] | Iterable[list[str]]) -> Corpus:
    """Store pieces of one continuous text, or lists of records."""
    with TemporaryFile(dir=folder) as plain:
        summary = _gather(folder, chunks, plain)
        ids = np.zeros(CODE_POINTS, summary.token_type)
        ids[code_points(summary.alphabet)] = np.arange(1, len(summary.alphabet) + 1)
        plain.seek(0)
        with (
            open(plain.fileno(), encoding="utf-8", newline="", closefd=False) as text,
            (folder / TOKENS).open("wb") as tokens,
        ):
            while chunk := text.read(CHUNK):
                ids.take(code_points(chunk)).tofile(tokens)
    (folder / SUMMARY).write_text(summary.model_dump_json(), encoding="utf-8")
    return Corpus(folder)


def _gather(folder: Path, chunks: Iterable[str] | Iterable[list[str]], plain: BinaryIO) -> Summary:
    """The first pass, which learns the alphabet and so the width of a token."""
    counts = np.zeros(CODE_POINTS, np.int64)
    digest = hashlib.sha256()
    length = records = longest = 0
    with (folder / MARKERS).open("wb") as markers, (folder / HASHES).open("wb") as hashes:
        for chunk in filter(None, chunks):
            text = chunk
            if not isinstance(text, str):
                text = ("" if records else MARKER) + MARKER.join(chunk) + MARKER
            codes = code_points(text)
            if not isinstance(chunk, str):
                ends = np.flatnonzero(codes == 0)
                (ends + length).tofile(markers)
                hash_records(chunk).tofile(hashes)
                records += len(chunk)
                longest = max(longest, int(np.diff(ends, prepend=-1).max()) - 1)
                check_record_length(longest)
            seen = np.bincount(codes)
            counts[: len(seen)] += seen
            length += len(text)
            encoded = text.encode()
            digest.update(encoded)
            plain.write(encoded)

    counts[0] = 0
    present = np.flatnonzero(counts).astype(np.uint32)
    alphabet = from_code_points(present[np.argsort(-counts[present], kind="stable")])
    if not alphabet.strip():
        raise InputError("The upload is empty: it holds no text.", "file")
    return Summary(
        alphabet=alphabet,
        characters=int(counts.sum()),
        records=records,
        longest_record=longest,
        sha256=digest.hexdigest(),
    )


def check_record_length(length: int) -> None:
    if length > MAX_RECORD_CHARACTERS:
        raise TooLargeError(
            f"A record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. "
            "Is this continuous text (unit 'text')?",
            "unit",
        )
