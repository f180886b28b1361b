"""HTTP to a Charloom server: the token, errors, pages and events."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import httpx
from httpx_sse import EventSource

from charloom.replies import Event, Json
from workers.settings import Settings


class CharloomError(Exception):
    """The server refused a request, or could not be reached."""


class UnreachableError(CharloomError):
    """It may well work in a moment."""


class Outage:
    """As a context, it swallows `UnreachableError` until that has gone on for too long."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.deadline: float | None = None

    def end(self) -> None:
        self.deadline = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, UnreachableError):
            return False
        self.deadline = self.deadline or time.monotonic() + self.patience
        if waiting := time.monotonic() < self.deadline:
            time.sleep(1)
        return waiting


class Connection:
    def __init__(
        self, url: str | None = None, token: str | None = None, patience: float = 30
    ) -> None:
        """By default, the server that runs from this machine's data folder.

        Waiting for a job or an experiment outlasts an outage of `patience` seconds.
        """
        settings, self.patience = Settings(), patience
        self.url = (url or settings.server_url()).rstrip("/")
        self.token = token or settings.access_token()
        self.http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=httpx.Timeout(None, connect=10),
            # A proxy from the environment must not be handed the token of a local server.
            trust_env=httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params)

    def post(self, path: str, **fields: Any) -> Any:
        return self.request("POST", path, json=given(fields))

    def delete(self, path: str) -> None:
        with self.open("DELETE", path):
            pass

    def items(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list, page after page."""
        page = self.get(path, limit=1000, **params)
        yield from page["data"]
        while page["has_more"]:
            page = self.get(path, after=page["data"][-1]["id"], limit=1000, **params)
            yield from page["data"]

    def request(self, method: str, path: str, **request: Any) -> Any:
        with self.open(method, path, **request) as response:
            return json.loads(response.read())

    @contextmanager
    def open(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **request) as response:
                if not response.is_success:
                    passing = response.status_code in (502, 503, 504)
                    raise (UnreachableError if passing else CharloomError)(_message(response))
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(
                f"Cannot reach Charloom at {self.url} ({error}). "
                "Start it with `charloom up`, or set CHARLOOM_URL."
            ) from error


def events_of(response: httpx.Response) -> Iterator[Event]:
    for event in EventSource(response).iter_sse():
        if event.event == "error":
            raise UnreachableError(event.json()["error"]["message"])
        if event.data:
            yield Event(event.event, event.json(), event.id)


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _message(response: httpx.Response) -> str:
    try:
        return str(json.loads(response.read())["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.url} answered {response.status_code}; is that a Charloom server?"
