"""Whether a list has to wait for writes that its worker has not yet applied.

It always may. But applying even one event takes several times as long as a list, so under a
steady stream of writes, a list waits only for those of its own user and its own connection.
"""

from likely.server.writes.journal import Journal

_PATIENCE = 20  # lists that wait for others' events, without a pause in the writes


class Backlog:
    """For the event loop's thread, but for `poll`."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._waits, self._last_head = journal, 0, 0
        self._applied = self._seen = 0
        self._users: set[str] | None = set()  # None: a write may concern anybody
        self._writers: dict[object, int] = {}  # each connection's last position

    def poll(self) -> None:
        if (head := self._journal.head()) == self._last_head:
            self._waits = 0
        self._last_head = head

    def wrote(self, connection: object, position: int, applied: int) -> None:
        self._forget_up_to(applied)
        self._writers[connection] = position

    def _forget_up_to(self, applied: int) -> None:
        if applied != self._applied:
            self._applied, self._seen, self._users = applied, applied, set()
            self._writers = {c: last for c, last in self._writers.items() if last > applied}

    def holds_up(self, applied: int, connection: object, user: str | None) -> bool:
        """`user` is None for any request but one user's list."""
        if user is None or self._waits < _PATIENCE:
            is_behind = self._journal.head() > applied
            self._waits += is_behind
            return is_behind
        self._forget_up_to(applied)
        self._seen, users = self._journal.users_after(self._seen)
        if users is None or self._users is None:
            self._users = None
            return True
        self._users.update(users)
        return user in self._users or connection in self._writers

    @property
    def is_hurried(self) -> bool:
        return self._waits >= _PATIENCE
