import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_PORT = 8000


class Settings(BaseSettings):
    """Read from `CHARLOOM_*` variables. What is left unset lives in the data folder."""

    model_config = SettingsConfigDict(env_prefix="CHARLOOM_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("charloom", appauthor=False))
    token: SecretStr | None = None
    url: str | None = None
    broker_url: str | None = None
    database_url: str | None = None
    storage_url: str | None = None
    allowed_hosts: str = ""  # names that the API answers to besides localhost, between commas
    threads: int | None = Field(default=None, ge=1, le=1024)  # of a trainer; by default all cores
    stall_seconds: float = Field(default=300, gt=0)  # a trainer this long without a step has hung

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    def path(self, name: str) -> Path:
        """A place in the data folder, which only its owner can enter."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.home / name

    def access_token(self) -> str:
        if self.token:
            return self.token.get_secret_value()
        path = self.path("token")
        if not path.exists():
            with NamedTemporaryFile("w", dir=self.home) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                # A link never replaces, so of two processes that start together one wins.
                path.hardlink_to(draft.name)
        return path.read_text().strip()

    @property
    def address_file(self) -> Path:
        """Where a running server leaves its address for clients on the same machine."""
        return self.home / "address"

    def server_url(self) -> str:
        with suppress(FileNotFoundError):
            return self.url or self.address_file.read_text()
        return f"http://127.0.0.1:{DEFAULT_PORT}"
