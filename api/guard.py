"""What is checked before a byte of the body is read: host, origin, token, size and crowding."""

import secrets
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.errors import ApiError, error_response
from model_core.checkpoint import MAX_FILE_BYTES
from model_core.text.files import MAX_BYTES

OPEN_PATHS = ("/", "/health", "/health/ready")
FORM_BYTES = 2**23  # room for the form around the files


class Limit(NamedTuple):
    what: str
    at_once: int
    body_bytes: int = 32 * 2**20


GENERATING = Limit("requests for text", 256)
SCORING = Limit("requests for scores", 16)
POST_LIMITS = {
    "/v1/generate": GENERATING,
    "/v1/completions": GENERATING,
    "/v1/score": SCORING,
    "/v1/attention": SCORING,
    "/v1/datasets": Limit("uploads", 16, MAX_BYTES + FORM_BYTES),
    "/v1/checkpoints": Limit("imports", 4, MAX_FILE_BYTES + FORM_BYTES),
}
FOLLOWING = Limit("event streams", 256)
OTHER = Limit("requests", 1000, 2**20)


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self.app, self.token = app, token.encode()
        self.hosts = {host.strip().lower() for host in hosts} - {""}
        self.in_flight: Counter[Limit] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path, headers = scope["path"].removeprefix(scope["root_path"]), Headers(scope=scope)
        limit = FOLLOWING if path.endswith("/events") else OTHER
        if scope["method"] == "POST":
            limit = POST_LIMITS.get(path, limit)
        too_large = f"The request is larger than the limit of {limit.body_bytes // 2**20:,} MiB."
        try:
            self._check_source(headers)
            if path not in OPEN_PATHS and not path.startswith("/static/"):
                self._check_token(headers)
            if int(headers.get("content-length", 0)) > limit.body_bytes:
                raise ApiError(413, too_large)
            if self.in_flight[limit] >= limit.at_once:
                raise ApiError(429, f"At most {limit.at_once} {limit.what} are served at once.")
        except ApiError as error:
            return await error_response(error)(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit.body_bytes:
                raise ApiError(413, too_large)
            return message

        self.in_flight[limit] += 1
        try:
            await self.app(scope, receive_within_limit, send)
        finally:
            self.in_flight[limit] -= 1

    def _check_source(self, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _host_name(f"//{host}")
        if name != "localhost" and name not in self.hosts:
            try:
                ip_address(name)  # only a name can be pointed here by a stranger
            except ValueError:
                advice = "Add its name to CHARLOOM_ALLOWED_HOSTS."
                raise ApiError(403, f"This server does not answer to that host. {advice}") from None
        if origin and origin.partition("://")[2] != host and _host_name(origin) not in self.hosts:
            raise ApiError(403, "Pages from other origins may not call this server.")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), self.token):
            advice = "Send 'Authorization: Bearer TOKEN'; `charloom token` prints the token."
            raise ApiError(401, f"The token is missing or wrong. {advice}")


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""
