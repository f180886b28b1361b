"""A thin client for the REST API. Replies are the API's JSON, as dictionaries."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from httpx_sse import EventSource

from workers.settings import Settings

Json = dict[str, Any]
# Smaller files are read rather than held open, so that a folder cannot use up the descriptors.
STREAMED_BYTES = 2**20


class CharloomError(Exception):
    """The server refused a request, or could not be reached."""


class UnreachableError(CharloomError):
    pass


class Event(NamedTuple):
    name: str
    data: Json
    id: str


class Client:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """By default, the server that runs from this machine's data folder."""
        settings = Settings()
        self.url = (url or settings.server_url()).rstrip("/")
        self.http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {token or settings.access_token()}"},
            timeout=httpx.Timeout(None, connect=10),
            # A proxy from the environment must not be handed the token of a local server.
            trust_env=httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def get(self, path: str, **params: Any) -> Json:
        return self._json("GET", path, params=params)

    def post(self, path: str, **fields: Any) -> Json:
        return self._json("POST", path, json=_given(fields))

    def delete(self, path: str) -> None:
        with self.open("DELETE", path):
            pass

    def items(self, path: str) -> Iterator[Json]:
        """Every item of a list, page after page."""
        page = self.get(path)
        yield from page["data"]
        while page["has_more"]:
            page = self.get(path, after=page["data"][-1]["id"], limit=1000)
            yield from page["data"]

    def upload(self, paths: Sequence[Path], **options: str | None) -> Json:
        with ExitStack() as stack:
            files = []
            for path in paths:
                large = path.stat().st_size > STREAMED_BYTES
                content = stack.enter_context(path.open("rb")) if large else path.read_bytes()
                files.append(("file", (path.name.encode(errors="replace").decode(), content)))
            return self._json("POST", "/datasets", files=files, data=_given(options))

    def follow(self, job: str, after: str = "0") -> Iterator[Event]:
        return self._events("GET", f"/jobs/{job}/events", headers={"Last-Event-ID": after})

    def stream(self, checkpoint: str, **options: Any) -> Iterator[Event]:
        """Pieces of text, then an event named `done`."""
        body = _given(options) | {"checkpoint": checkpoint, "stream": True}
        for event in self._events("POST", "/generate", json=body):
            yield event
            if event.name == "done":
                return
        raise UnreachableError("The server stopped before the text was finished.")

    @contextmanager
    def open(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **request) as response:
                if not response.is_success:
                    raise CharloomError(_message(response))
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(
                f"Cannot reach Charloom at {self.url} ({error}). "
                "Start it with `charloom up`, or set CHARLOOM_URL."
            ) from error

    def _json(self, method: str, path: str, **request: Any) -> Json:
        with self.open(method, path, **request) as response:
            reply: Json = json.loads(response.read())
            return reply

    def _events(self, method: str, path: str, **request: Any) -> Iterator[Event]:
        with self.open(method, path, **request) as response:
            for event in EventSource(response).iter_sse():
                if event.data:
                    yield Event(event.event, event.json(), event.id)


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _message(response: httpx.Response) -> str:
    try:
        return str(json.loads(response.read())["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.url} answered {response.status_code}; is that a Charloom server?"
