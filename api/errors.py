"""Every failure leaves in one envelope."""

import errno
import json
import logging
from http import HTTPStatus

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from obstore.exceptions import BaseError as RemoteError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as NoConnectionError
from starlette.exceptions import HTTPException

from model_core.errors import InputError, TooLargeError
from workers.retention import InUseError

log = logging.getLogger(__name__)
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


def envelope(error: ApiError) -> dict[str, object]:
    status = error.status_code
    detail = {
        "message": error.detail,
        "type": "invalid_request_error" if status < 500 else "server_error",
        "param": error.param,
        # Spelt out where Python's name for the status varies between versions.
        "code": "too_large" if status == 413 else HTTPStatus(status).name.lower(),
    }
    return {"error": detail}


def explain(error: Exception) -> ApiError:
    """What the client is told. What is not its own doing is logged too."""
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, error.detail)
        case InputError():
            return ApiError(
                413 if isinstance(error, TooLargeError) else 400, str(error), error.param
            )
        case RequestValidationError():
            first = error.errors()[0]
            if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
                return ApiError(400, "Send valid JSON, as Content-Type: application/json.")
            return explain(InputError.from_validation([first | {"loc": first["loc"][1:]}]))
        case InUseError():
            return ApiError(409, str(error), "id")
        case OperationalError() | NoConnectionError():
            log.warning("The database failed: %s", getattr(error, "orig", error))
            return ApiError(503, "The database cannot be reached or written to.")
        case RemoteError():
            log.warning("The storage failed: %s", error)
            return ApiError(503, "The storage cannot be reached or written to.")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return ApiError(507, "The server's disk is full.")
    log.error("A request failed", exc_info=error)
    return ApiError(500, f"The server failed with {type(error).__name__}; see its log.")


def error_response(failure: Exception) -> Response:
    error = explain(failure)
    headers = getattr(failure, "headers", None) or STATUS_HEADERS.get(error.status_code)
    return Response(json.dumps(envelope(error)), error.status_code, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    # After a handler of `Exception` alone, Starlette would raise it again and drop the connection.
    mistakes = HTTPException, InputError, RequestValidationError, InUseError
    for kind in (*mistakes, OperationalError, NoConnectionError, RemoteError, OSError, Exception):
        app.add_exception_handler(kind, lambda _, error: error_response(error))
