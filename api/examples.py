"""Text to try Charloom on."""

import hashlib
import textwrap
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import httpx

from api.errors import ApiError
from model_core.text.characters import Unit

SHAKESPEARE_URL = (
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"
)
SHAKESPEARE_SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"


class Example(NamedTuple):
    description: str
    unit: Unit
    text: Callable[[], str]


def python_reference() -> str:
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n"))
    # Tables, rules and indentation would teach greedy decoding to write only dashes and spaces.
    prose = (p for p in paragraphs if sum(map(str.isalpha, p)) > 0.65 * len(p))
    # Topics quote each other at length; repeats would leak into the held-out text.
    return "\n\n".join(map(textwrap.fill, dict.fromkeys(prose))) + "\n"


def unicode_names() -> str:
    names = (unicodedata.name(chr(code), "") for code in range(0x20000))
    # Numbered names would outnumber the rest and teach nothing.
    worded = (name for name in names if name and not any(map(str.isdigit, name)))
    return "\n".join(name for name in worded if not name.startswith(("HANGUL SYLLABLE", "CJK ")))


def download(url: str, sha256: str) -> str:
    try:
        content = httpx.get(url, follow_redirects=True, timeout=20).raise_for_status().content
    except httpx.HTTPError as error:
        raise ApiError(
            502,
            f"Could not download {url} ({error}). Is the server offline? Upload a copy of the "
            "file, or use the example 'python', which needs no network.",
        ) from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ApiError(502, f"The file at {url} does not have the expected SHA-256.")
    return content.decode()


EXAMPLES = {
    "python": Example("The language reference that ships with Python", "text", python_reference),
    "unicode": Example("The names of Unicode characters", "line", unicode_names),
    "shakespeare": Example(
        "Tiny Shakespeare, downloaded from Andrej Karpathy's char-rnn",
        "text",
        lambda: download(SHAKESPEARE_URL, SHAKESPEARE_SHA256),
    ),
}
