"""What a person types or imports: the command line and the client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charloom.client import CharloomError, Client

__all__ = ["CharloomError", "Client"]


def __getattr__(name: str) -> object:
    """Late, so that `charloom --help` need not wait for the client's imports."""
    if name not in __all__:
        raise AttributeError(name)
    from charloom import client

    return getattr(client, name)
