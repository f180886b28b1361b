"""What counts as a character, everywhere."""

import unicodedata
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Unit = Literal["text", "line", "block"]
Ids = NDArray[np.int64]

# Starts and ends each record. No text can hold it: a file with NUL in it is refused.
MARKER = "\0"
SEPARATORS = {"text": "\n\n", "line": "\n", "block": "\n\n"}  # between samples in a file
CODE_POINTS = 0x110000


def normalise(text: str) -> str:
    """The one normalisation: LF line ends and Unicode NFC."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def from_code_points(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le")
