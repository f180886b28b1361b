"""`Idempotency-Key`: a submission that is sent again gets what the first one made."""

import hashlib
from typing import Annotated

from fastapi import Header
from pydantic import BaseModel
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from api.errors import ApiError
from workers.store.tables import Receipt

Key = Annotated[str | None, Header(alias="Idempotency-Key", pattern=r"^[ -~]{1,255}$")]


def made_before(session: Session, key: str | None, request: BaseModel, id: str) -> str | None:
    """Otherwise, the key is now taken for `id`. A twin request waits for this transaction."""
    if key is None:
        return None
    digest = hashlib.sha256(ascii(request.model_dump()).encode()).hexdigest()
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    taking = dialect.insert(Receipt).values(key=key, request=digest, resource=id)
    session.execute(taking.on_conflict_do_nothing())
    receipt = session.get_one(Receipt, key)
    if receipt.request != digest:
        raise ApiError(409, "This key was used for a different request.", "Idempotency-Key")
    return None if receipt.resource == id else receipt.resource
