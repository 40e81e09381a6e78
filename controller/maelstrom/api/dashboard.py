"""A Grafana dashboard of the metrics."""

from maelstrom.model.json import Json

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_SITE = 'site=~"$site"'
_PEER = f'{_SITE}, peer=~"$peer"'
_TO, _FROM = "{{site}} to {{peer}}", "{{peer}} to {{site}}"
_WIDTH, _HEIGHT = 12, 8


def _gauge(name: str, labels: str = _PEER) -> str:
    return f"maelstrom_{name}{{{labels}}}"


def _rate(name: str, labels: str = _PEER) -> str:
    return f"rate({_gauge(f'{name}_total', labels)}[$__rate_interval])"


def _queue(direction: str) -> str:
    return _gauge("queue_delay_seconds", f'{_PEER}, direction="{direction}"')


_UNREPAIRED = f"{_rate('sent_lost')} - {_rate('sent_recovered')}"
# By title: the unit, and each line's query by its legend.
_PANELS = {
    "Loss from the peer": (
        "percentunit",
        {
            f"{_FROM}, before repair": f"{_rate('lost')} / {_rate('members')}",
            f"{_FROM}, after repair": f"{_rate('unrecovered')} / {_rate('members')}",
            f"{_FROM}, left as congestion": f"{_rate('congestion_lost')} / {_rate('members')}",
        },
    ),
    "Loss to the peer": (
        "percentunit",
        {
            f"{_TO}, before repair": f"{_rate('sent_lost')} / {_rate('sent_members')}",
            f"{_TO}, after repair": f"clamp_min({_UNREPAIRED}, 0) / {_rate('sent_members')}",
        },
    ),
    "Delay": (
        "s",
        {
            f"{_TO}, round trip": _gauge("round_trip_seconds"),
            f"{_TO}, queue": _queue("sent"),
            f"{_FROM}, queue": _queue("received"),
            f"{_FROM}, jitter": _gauge("jitter_seconds"),
        },
    ),
    "Traffic": (
        "bps",
        {_TO: f"8 * {_rate('sent_bytes')}", _FROM: f"8 * {_rate('received_bytes')}"},
    ),
    "Overhead": (
        "percentunit",
        {
            _TO: f"{_rate('sent_repair_bytes')} / {_rate('sent_bytes')}",
            _FROM: f"{_rate('received_repair_bytes')} / {_rate('received_bytes')}",
        },
    ),
    "Time to rebuild a packet, 99th percentile": (
        "s",
        {
            _FROM: "histogram_quantile(0.99, "
            f"rate({_gauge('recovery_latency_seconds_bucket')}[$__rate_interval]))"
        },
    ),
    "Code and state": (
        "none",
        {f"{_TO}: {{{{code_in_use}}}}, {{{{state}}}}": _gauge("channel_info")},
    ),
    "Last heard": ("s", {"{{peer}} at {{site}}": _gauge("last_heard_seconds")}),
    "Problems": ("none", {"{{site}}": _gauge("problems", _SITE)}),
    "Unprotected and dropped": (
        "pps",
        {
            "{{site}}, unprotected: {{reason}}": _rate("unprotected", _SITE),
            "{{site}}, dropped: {{reason}}": _rate("dropped", _SITE),
        },
    ),
}


def _variable(label: str, among: str) -> Json:
    return {
        "type": "query",
        "name": label,
        "datasource": _SOURCE,
        "query": f"label_values({among}, {label})",
        # With each change of the time range.
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "current": {"text": "All", "value": "$__all"},
    }


def _panel(number: int, title: str, unit: str, lines: dict[str, str]) -> Json:
    row, column = divmod(number, 2)
    return {
        "id": number + 1,
        "type": "timeseries",
        "title": title,
        "datasource": _SOURCE,
        "gridPos": {"x": column * _WIDTH, "y": row * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "targets": [
            {
                "refId": chr(ord("A") + n),
                "datasource": _SOURCE,
                "expr": query,
                "legendFormat": legend,
            }
            for n, (legend, query) in enumerate(lines.items())
        ],
    }


def build() -> Json:
    variables = [
        {"type": "datasource", "name": "datasource", "query": "prometheus"},
        _variable("site", "maelstrom_ready"),
        _variable("peer", _gauge("channel_info", _SITE)),
    ]
    return {
        "uid": "maelstrom",
        "title": "Maelstrom",
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "templating": {"list": variables},
        "panels": [_panel(n, title, *panel) for n, (title, panel) in enumerate(_PANELS.items())],
    }
