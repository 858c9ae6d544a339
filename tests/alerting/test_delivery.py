import time

import pytest

from likely import LikelyError
from likely.alerting.delivery import Alertmanager, Webhook
from likely.alerting.outbox import Outbox
from likely.errors import DeliveryError

STEP = 300


def event(incident, what="open", **changes):
    line = {"event": what, "incident": incident, "group": "web-1", "time": "2025-03-17T03:00:00"}
    return line | {"kind": "spike", "column": "cpu", "reason": "cpu 90, expected 5 to 9"} | changes


def test_an_alert_fires_until_it_is_resolved_although_its_kind_has_changed(alertmanager, firing):
    receiver = Alertmanager(alertmanager)
    receiver.send("ops", [event("a"), event("b")], [event("a"), event("b")], STEP)
    assert firing()["a"]["annotations"]["summary"] == "web-1: cpu 90, expected 5 to 9"
    receiver.send("ops", [event("a", "resolve", kind="level")], [event("b")], STEP)
    assert list(firing()) == ["b"]


def test_an_incident_that_began_and_ended_between_two_runs_still_pages(alertmanager, webhook):
    Alertmanager(alertmanager).send("ops", [event("a"), event("a", "resolve")], [], STEP)
    deadline = time.monotonic() + 30
    while not webhook.bodies and time.monotonic() < deadline:
        time.sleep(0.02)
    assert [alert["status"] for alert in webhook.bodies[0]["alerts"]] == ["firing"]


def test_an_alertmanager_that_has_lost_its_alerts_gets_the_open_ones_again(alertmanager, firing):
    Alertmanager(alertmanager).send("ops", [], [event("a", group=None, column=None)], STEP)
    assert firing()["a"]["labels"] == {
        "alertname": "LikelyIncident",
        "model": "ops",
        "incident": "a",
    }


def test_a_webhook_is_tried_again_with_the_same_key_and_its_token(webhook, monkeypatch):
    monkeypatch.setenv("LIKELY_WEBHOOK_TOKEN", "s3cret")
    webhook.statuses += [503, 429]
    Webhook(webhook.url).send("ops", [event("a", group="<!channel>")], [], STEP)
    (body,) = webhook.bodies
    assert body["events"] == [event("a", group="<!channel>")] and "<" not in body["text"]
    sent = {(headers["Idempotency-Key"], headers["Authorization"]) for _, headers in webhook.tries}
    assert len(webhook.tries) == 3 and [token for _, token in sent] == ["Bearer s3cret"]


@pytest.mark.parametrize(("status", "cause"), [(401, "LIKELY_WEBHOOK_TOKEN"), (307, "redirect")])
def test_a_refusal_is_final_and_shows_no_secret(status, cause, webhook):
    webhook.statuses.append(status)
    with pytest.raises(DeliveryError, match=cause) as raised:
        Webhook(webhook.url).send("ops", [event("a")], [], STEP)
    assert len(webhook.tries) == 1 and "secret-path" not in str(raised.value)


def test_no_proxy_is_contacted(webhook, closed_port, monkeypatch):
    monkeypatch.setenv("all_proxy", closed_port)
    monkeypatch.setenv("no_proxy", "")
    Webhook(webhook.url).send("ops", [event("a")], [], STEP)
    assert len(webhook.bodies) == 1


@pytest.mark.parametrize("url", ["", "localhost:9093", "file:///etc/passwd", "http://"])
def test_an_address_must_be_a_url(url):
    with pytest.raises(LikelyError, match="no URL"):
        Webhook(url)


def test_the_outbox_keeps_events_for_the_receiver_that_failed_alone(webhook, closed_port, tmp_path):
    model = tmp_path / "ops.likely"
    outbox = Outbox(model, [Alertmanager(closed_port), Webhook(webhook.url)])
    for _ in range(2):  # as after a kill before the model was saved
        outbox.add([event("a")])
    with pytest.raises(DeliveryError, match="Kept 1 event"):
        outbox.deliver([], STEP)
    Outbox(model, [Alertmanager(webhook.url), Webhook(webhook.url)]).deliver([], STEP)
    to_webhook, to_alertmanager = webhook.bodies
    assert to_webhook["events"] == [event("a")] and len(to_alertmanager) == 1
    assert list(tmp_path.iterdir()) == []
