"""What the helper's tuner has chosen reaches a switch's state, the status and the doctor."""

import json
from pathlib import Path

from maelstrom.config import sitefile
from maelstrom.helper import schema
from maelstrom.model.state import State
from maelstrom.service import doctor, history, report, tuning
from maelstrom.system import paths

STATUS = json.loads(Path(schema.__file__).with_suffix(".json").read_text())["status"]


def blank(name):
    return schema.blank(STATUS["$defs"][name])


def test_a_channel_that_is_crowded_out_of_the_loopbacks_is_degraded():
    state = State(sitefile.load(paths.ROOT / "targets/tofino/site.yaml"))
    [name] = state.named([])
    chosen = blank("Tuning") | {"code": "xor:64:1", "crowded_out": True, "measures": True}
    heard = {"alive": True, "hears_us": True, "next_hop": "02:00:00:00:00:01", "tuning": chosen}
    heard["report"] = blank("Report") | {"shards": 1}
    helper = schema.blank(STATUS) | {"peers": {name: schema.PEER | heard}}
    health = report.Health(helper=helper, switch_up=True, ready=True)

    state = tuning.follow(state, report.compose(state, health, {}, []))
    assert state.in_force.peers[0].crowded_out
    examiner, past = doctor.Doctor(), history.History()
    for now in range(10):
        status = report.compose(state, health, {}, [])
        doctor.attach(examiner.examine(state.in_force, status, past, now), status)
        past.add(now, status)
    channel = status["peers"][name]
    assert (channel["state"], channel["causes"]) == ("degraded", ["loopbacks"])
