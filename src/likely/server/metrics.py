"""What /metrics reports. Labels hold only the names of routes and models, never users' data."""

from collections.abc import Iterator, Mapping
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from likely.server.models import Slot
from likely.server.settings import RefusalError
from likely.server.workers import shared_folder

_COUNTS = {
    "rows_scored": "Rows scored.",
    "rows_flagged": "Rows flagged as anomalies.",
    "lists": "Lists of recommendations.",
    "fallback_lists": "Lists of popular items, for want of a history.",
    "model_reloads": "Replaced model files that were loaded.",
    "model_reload_failures": "Replaced model files that were refused.",
    "events_written": "Events taken into the journal.",
    "items_written": "Changes of items taken into the journal.",
    "rows_watched": "Rows of metrics taken into the journal.",
    "users_forgotten": "Requests to forget a user that were carried out.",
    "fold_failures": "Times that the journal could not be folded into the model's file.",
    "delivery_failures": "Times that alerts could not be delivered.",
}
_GAUGES = {
    "model_age_seconds": "Time since the served model was saved.",
    "unfolded_writes": "Writes that are in the journal, and not yet in the model's file.",
    "open_incidents": "Incidents that have opened and not ended.",
    "undelivered_alerts": "Openings and ends of incidents that a receiver has not yet taken.",
}
_SHARES = {"flagged": ("rows_flagged", "rows_scored"), "fallback": ("fallback_lists", "lists")}
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self, served: Mapping[str, Slot]) -> None:
        self._served, self._registry = served, CollectorRegistry()
        shared = shared_folder()
        own = None if shared else self._registry
        if shared:
            multiprocess.MultiProcessCollector(self._registry)
        else:
            ProcessCollector(registry=own)
        labels = ["route", "model"]
        requests = Counter("likely_requests", "Requests.", [*labels, "status"], registry=own)
        seconds = Histogram(
            "likely_request_seconds", "Time to answer.", labels, buckets=_BUCKETS, registry=own
        )
        counters = {
            name: Counter(f"likely_{name}", about, ["model"], registry=own)
            for name, about in _COUNTS.items()
        }
        # Looking a label up takes several times as long as counting.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._counters = {(n, m): counters[n].labels(m) for n in counters for m in served}
        self._files = list(shared.glob("counter_*")) if shared else []

    def answered(self, route: str, model: str, status: int, seconds: float) -> None:
        model = model if model in self._served else ""
        self._requests(route, model, status).inc()
        self._seconds(route, model).observe(seconds)

    def count(self, model: str, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            if count:
                self._counters[name, model].inc(count)

    def add(self, model: str, name: str) -> None:
        self.count(model, {name: 1})

    def collect(self) -> Iterator[Metric]:
        families = list(self._registry.collect())
        yield from families
        totals = {(s.name, s.labels.get("model")): s.value for f in families for s in f.samples}
        for name, counters in _SHARES.items():
            share = GaugeMetricFamily(f"likely_{name}_share", "Since the start.", labels=["model"])
            for model in self._served:
                part, whole = (totals.get((f"likely_{c}_total", model), 0) for c in counters)
                if whole:
                    share.add_metric([model], part / whole)
            yield share
        gauges = {
            name: GaugeMetricFamily(f"likely_{name}", about, labels=["model"])
            for name, about in _GAUGES.items()
        }
        for model, slot in self._served.items():
            for name, value in slot.gauges().items():
                gauges[name].add_metric([model], value)
        yield from gauges.values()

    def text(self) -> bytes:
        if not all(file.exists() for file in self._files):
            raise RefusalError(503, "The files of the counts were removed. Restart the server.")
        return generate_latest(self)
