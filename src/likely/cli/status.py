"""The exit statuses. No failure has that of an alarm."""

DONE = 0
ALARM = 1
BAD_INPUT = 2
SOURCE_DOWN = 3
NOT_DELIVERED = 4
INTERNAL_ERROR = 70  # EX_SOFTWARE of sysexits.h


class Alarm(Exception):
    """Ends a command that found something under --fail-on-alarm."""
