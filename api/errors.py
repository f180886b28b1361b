"""Every failure leaves in one envelope."""

import errno
import json
import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from model_core.errors import InputError, TooLargeError
from workers.retention import InUseError

log = logging.getLogger(__name__)
NO_DATABASE = "The database cannot be reached or written to."
STATUS_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class ApiError(HTTPException):
    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(status, message)
        self.param = param


def envelope(status: int, message: str, param: str | None = None) -> dict[str, object]:
    detail = {
        "message": message,
        "type": "invalid_request_error" if status < 500 else "server_error",
        "param": param,
        # Spelt out where Python's name for the status varies between versions.
        "code": "too_large" if status == 413 else HTTPStatus(status).name.lower(),
    }
    return {"error": detail}


def error_response(status: int, message: str, param: str | None = None) -> Response:
    content = json.dumps(envelope(status, message, param))
    return Response(content, status, STATUS_HEADERS.get(status), "application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    def bad_input(_: Request, error: InputError) -> Response:
        status = 413 if isinstance(error, TooLargeError) else 400
        return error_response(status, str(error), error.param)

    @app.exception_handler(RequestValidationError)
    def bad_request(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
            return error_response(400, "Send valid JSON, as Content-Type: application/json.")
        return bad_input(request, InputError.from_validation([first | {"loc": first["loc"][1:]}]))

    @app.exception_handler(InUseError)
    def in_use(_: Request, error: InUseError) -> Response:
        return error_response(409, str(error), "id")

    @app.exception_handler(HTTPException)
    def refused(_: Request, error: HTTPException) -> Response:
        response = error_response(error.status_code, error.detail, getattr(error, "param", None))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(OperationalError)
    def no_database(_: Request, error: OperationalError) -> Response:
        log.warning("The database failed: %s", error.orig)
        return error_response(503, NO_DATABASE)

    @app.exception_handler(OSError)
    def no_storage(request: Request, error: OSError) -> Response:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return error_response(507, "The server's disk is full.")
        log.error("%s failed", request.url.path, exc_info=error)
        return fault(request, error)

    @app.exception_handler(Exception)
    def fault(_: Request, error: Exception) -> Response:
        return error_response(500, f"The server failed with {type(error).__name__}; see its log.")
