"""The token and the size limits, checked before a byte of the body is read."""

import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.errors import ApiError, error_response
from model_core.text.files import MAX_BYTES

MAX_JSON_BYTES = 32 * 2**20
MAX_UPLOAD_BYTES = MAX_BYTES + 2**23  # room for the form around the files


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if not path.startswith("/v1"):
            return await self.app(scope, receive, send)

        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), self.token):
            advice = "Send 'Authorization: Bearer TOKEN'; `charloom token` prints the token."
            response = error_response(401, f"The token is missing or wrong. {advice}")
            response.headers["WWW-Authenticate"] = "Bearer"
            return await response(scope, receive, send)

        limit = MAX_UPLOAD_BYTES if path == "/v1/datasets" else MAX_JSON_BYTES
        too_large = f"The request is larger than the limit of {limit // 2**20:,} MiB."
        if int(headers.get("content-length", 0)) > limit:
            return await error_response(413, too_large)(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise ApiError(413, too_large)
            return message

        return await self.app(scope, receive_within_limit, send)
