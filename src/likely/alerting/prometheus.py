"""Prometheus' range queries, in pieces that it will answer."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

import polars as pl

from likely.alerting.endpoint import Endpoint
from likely.alerting.series import Answer, History, answer_in, history_of
from likely.errors import LikelyError, SourceError, listed, option

USUAL_LAST, USUAL_STEP = "28d", "5m"  # four of each weekday
_STEPS_IN_A_PIECE = 2000  # well under Prometheus' 11,000, and its limit on samples in memory
_MOST_STEPS = 2_000_000  # four years of minutes
_QUERY_SECONDS = 130  # Prometheus itself gives up after two minutes
_SCRAPE_SECONDS = 15  # a sample this young may still be on its way
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def seconds_in(name: str, duration: str | timedelta) -> int:
    """A duration as Prometheus writes it, such as 28d or 1h30m."""
    if isinstance(duration, timedelta):
        duration = f"{round(duration.total_seconds())}s"
    text = str(duration).strip().lower()
    parts = re.findall(r"(\d+)([smhdwy])", text)
    seconds = sum(int(count) * _SECONDS[unit] for count, unit in parts)
    if not seconds or "".join(map("".join, parts)) != text:
        raise LikelyError(f"{option(name, duration)} is no duration. Write it as 5m, 12h or 28d.")
    return seconds


class Prometheus:
    """`queries` are PromQL by name, and `step` is in seconds."""

    def __init__(self, url: str, queries: Mapping[str, str], step: int) -> None:
        if not queries or not isinstance(queries, Mapping):
            example = option("queries", {"load": "node_load1"}, flag="query")
            raise LikelyError(f"Say what to read from Prometheus, as in {example}.")
        self._endpoint = Endpoint("prometheus", url, SourceError, _QUERY_SECONDS)
        self.queries, self.step, self.name = dict(queries), step, self._endpoint.name

    def latest(self) -> int:
        """The last whole step. Steps are counted from 1970, so every run has the same ones."""
        return math.floor((time.time() - _SCRAPE_SECONDS) / self.step) * self.step

    def seconds_to_next_step(self) -> float:
        return self.step - (time.time() - _SCRAPE_SECONDS) % self.step

    def pieces(self, after: float, end: int) -> Iterator[tuple[int, int]]:
        """The first and last step of each request."""
        first = (math.floor(after / self.step) + 1) * self.step
        if (end - first) / self.step > _MOST_STEPS:
            raise LikelyError(
                f"That is more than {_MOST_STEPS:,} steps of {self.step} seconds. Take a shorter "
                f"{option('last')} or a longer {option('step')}."
            )
        span = _STEPS_IN_A_PIECE * self.step
        for start in range(first, end + 1, span):
            yield start, min(start + span - self.step, end)

    def _answer(self, name: str, pieces: Sequence[tuple[int, int]]) -> Answer | None:
        parts: list[Answer] = []
        for start, end in pieces:
            asked = {"query": self.queries[name], "start": start, "end": end, "step": self.step}
            try:
                reply = self._endpoint.post("/api/v1/query_range", data=asked)
                part = answer_in(reply.content, sum(part.labels.height for part in parts))
            except SourceError as error:
                raise SourceError(f"The query {name} failed. {error}") from error
            except pl.exceptions.PolarsError as error:
                raise SourceError(
                    f"The query {name} got no series of numbers from {self.name}. Check that "
                    "this is the address of its API, and that the query gives no histogram."
                ) from error
            if part is not None:
                parts.append(part)
        if not parts:
            return None
        labels, samples = zip(*parts, strict=True)
        return Answer(pl.concat(labels, how="diagonal"), pl.concat(samples))

    def answers(self, pieces: Sequence[tuple[int, int]]) -> dict[str, Answer]:
        """Of the queries that match a series."""
        found = {name: self._answer(name, pieces) for name in self.queries}
        return {name: answer for name, answer in found.items() if answer is not None}

    def history(self, last: int, by: Sequence[str] | None, time_column: str) -> History:
        end = self.latest()
        answers = self.answers(list(self.pieces(end - last, end)))
        if lacking := [name for name in self.queries if name not in answers]:
            raise SourceError(
                f"In that time, {self.name} has no series for {listed(lacking)}. Try the query "
                "in its web page."
            )
        return history_of(answers, by, time_column)


def read_prometheus(
    url: str,
    queries: Mapping[str, str],
    *,
    last: str | timedelta = USUAL_LAST,
    step: str | timedelta = USUAL_STEP,
    by: str | Sequence[str] | None = None,
) -> pl.DataFrame:
    """The latest metrics: `time`, the labels, and a column for each query.

    A label other than `by` that tells series apart goes into the columns' names, as in
    `free{mountpoint="/"}`. A token is taken from LIKELY_PROMETHEUS_TOKEN.
    """
    source = Prometheus(url, queries, seconds_in("step", step))
    by = [by] if isinstance(by, str) else by
    return source.history(seconds_in("last", last), by, "time").table
