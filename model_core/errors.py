from collections.abc import Mapping, Sequence
from typing import Any, Self


class InputError(ValueError):
    """Something the user can put right; `param` names the field at fault."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param

    @classmethod
    def from_validation(cls, errors: Sequence[Mapping[str, Any]], *prefix: str) -> Self:
        """The first of pydantic's complaints."""
        first = errors[0]
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            return cls(str(cause), ".".join([*prefix, str(cause.param)]))
        param = ".".join([*prefix, *map(str, first["loc"])])
        problem = "No such field" if first["type"] == "extra_forbidden" else first["msg"]
        return cls(f"{param or 'body'}: {problem}.", param or None)


class TooLargeError(InputError):
    """Input past a stated limit."""
