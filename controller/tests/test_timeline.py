"""The hour that the page plots, in simulated time."""

from datetime import UTC, datetime, timedelta

from maelstrom.service.timeline import Timeline


def status(now, *peers):
    figures = {"code_in_use": "count", "recent": {"seconds": now}, "delays": {}}
    return {"peers": dict.fromkeys(peers, figures)}


def event(kind, minutes_ago):
    return {"kind": kind, "time": (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()}


def test_it_keeps_an_hour_of_each_peer_that_there_is():
    timeline = Timeline()
    for now in range(7201):
        timeline.add(now, status(now, "b", "gone" if now < 7000 else "new"))
    events = [event("code", 61), event("code", 59), event("change", 5), event("problem", 1)]
    found = timeline.describe(status(7203, "b", "new"), events)
    times = {name: [each["seconds"] for each in points] for name, points in found["peers"].items()}
    assert times == {"b": [*range(3600, 7201, 10), 7203], "new": [*range(7000, 7201, 10), 7203]}
    assert found["marks"] == [events[1], events[3]]
