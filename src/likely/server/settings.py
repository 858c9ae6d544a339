"""How a server is set up, and the limits on a request."""

import ipaddress
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from likely.errors import LikelyError, listed

TOKEN_VARIABLE = "LIKELY_TOKEN"
WRITE_TOKEN_VARIABLE = "LIKELY_WRITE_TOKEN"
MIN_TOKEN_LENGTH = 16  # too many to guess over a network

# Within these, one request takes a few seconds and a few hundred megabytes at most.
MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 50_000  # in a request or a reply
MAX_CELLS = 2_000_000
MAX_N = 1000
MAX_IDS = 5000  # in each list of users or items
STALL_SECONDS = 30  # for a request's head to come, for its body, and for a reply to move on
KEEP_ALIVE_SECONDS = 75  # longer than the 60 for which most load balancers keep a connection

_MAKE_A_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."


class RefusalError(Exception):
    """A request that is answered with this status."""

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
    writable: bool = False
    write_token: str = ""
    alertmanager: str | None = None
    webhook: str | None = None
    keep_alive: int = KEEP_ALIVE_SECONDS

    @property
    def names(self) -> list[str]:
        return [Path(path).stem for path in self.paths]

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise LikelyError(f"More than one model is named {listed(repeated)}. Rename a file.")
        if not self.writable and (self.alertmanager, self.webhook) != (None, None):
            raise LikelyError("Only a server that takes rows can send alerts. Add --writable.")
        if not self.token and not is_loopback(self.host):
            raise LikelyError(
                f"Other machines can reach {self.host or 'that address'}, so the server needs a "
                f"token. Set {TOKEN_VARIABLE} in the environment; {_MAKE_A_TOKEN}"
            )
        has_other_readers = self.token or self.allowed_hosts
        if self.writable and has_other_readers and self.write_token in ("", self.token):
            raise LikelyError(
                "Others can read from this server, so writes need a token of their own. Set "
                f"{WRITE_TOKEN_VARIABLE} to one that readers do not have; {_MAKE_A_TOKEN}"
            )
        for name, token in {
            TOKEN_VARIABLE: self.token,
            WRITE_TOKEN_VARIABLE: self.write_token,
        }.items():
            if token and (len(token) < MIN_TOKEN_LENGTH or not token.isascii()):
                raise LikelyError(
                    f"{name} needs {MIN_TOKEN_LENGTH} or more ASCII characters. {_MAKE_A_TOKEN}"
                )
