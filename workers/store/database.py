"""Connecting to SQLite or PostgreSQL, and bringing its schema up to date."""

from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Double, Engine, FunctionElement, create_engine, event, make_url
from sqlalchemy.ext.compiler import compiles

MIGRATIONS = Path(__file__).parent / "migrations"
# Taken before migrating, since the API and the workers may all start at once.
MIGRATION_LOCK = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(7310)"}


def connect(url: str | URL, idle_seconds: int = 0) -> Engine:
    """PostgreSQL ends a transaction left open for `idle_seconds`, and so frees its locks."""
    url = make_url(url)
    if url.get_backend_name() == "sqlite":
        # The default rollback journal stays: WAL has had corruption bugs with several writers.
        engine = create_engine(url, connect_args={"timeout": 30})
        # A migration rebuilds a table to alter it; with foreign keys on, that deletes its children.
        _migrate(engine)
        engine.dispose()
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
        return engine
    if idle_seconds:
        limit = f"-c idle_in_transaction_session_timeout={idle_seconds}s"
        options = " ".join([*url.normalized_query.get("options", ()), limit])
        url = url.update_query_dict({"options": options})
    engine = create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5})
    _migrate(engine)
    return engine


def _migrate(engine: Engine) -> None:
    with engine.begin() as connection:
        connection.exec_driver_sql(MIGRATION_LOCK[engine.name])
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


class Now(FunctionElement[float]):
    """Unix time by the database's clock, so that hosts need not agree on when a lease ends."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "extract(epoch from clock_timestamp())"
