"""How a server is set up, and the limits on a request."""

import ipaddress
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from likely.errors import LikelyError, listed

TOKEN_VARIABLE = "LIKELY_TOKEN"
MIN_TOKEN_LENGTH = 16  # too many to guess over a network

# Within these, one request takes a few seconds and a few hundred megabytes at most.
MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 50_000  # in a request or a reply
MAX_CELLS = 2_000_000
MAX_N = 1000
MAX_IDS = 5000  # in each of users, rated, exclude and among
BODY_SECONDS = 30


class RefusalError(Exception):
    """A request that is answered with this 4xx status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Settings:
    paths: list[str]
    host: str
    token: str
    allowed_hosts: list[str]

    @property
    def names(self) -> list[str]:
        return [Path(path).stem for path in self.paths]

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise LikelyError(f"More than one model is named {listed(repeated)}. Rename a file.")
        make = "python -c 'import secrets; print(secrets.token_urlsafe())'"
        if not self.token and not is_loopback(self.host):
            raise LikelyError(
                f"Other machines can reach {self.host or 'that address'}, so the server needs a "
                f"token. Set {TOKEN_VARIABLE} in the environment; {make} makes one."
            )
        if self.token and (len(self.token) < MIN_TOKEN_LENGTH or not self.token.isascii()):
            raise LikelyError(
                f"{TOKEN_VARIABLE} needs {MIN_TOKEN_LENGTH} or more ASCII characters. "
                f"{make} makes one."
            )
