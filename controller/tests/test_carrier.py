"""Edges on a line of cables whose ports train slowly, in simulated time."""

import itertools

import pytest

from maelstrom.dataplane.carrier import AT_START, TRAINING
from maelstrom.dataplane.linux import carrier
from maelstrom.dataplane.linux.carrier import Carrier

STEP = 0.5


class Note:
    """A file, at the speed of memory."""

    text = ""

    def read_text(self):
        return self.text

    def write_text(self, text):
        self.text = text

    def unlink(self, missing_ok):
        self.text = ""


class Line:
    """Edge n has the ports `lan{n}` on cable n, and `wan{n}` on cable n + 1."""

    def __init__(self, monkeypatch, trainings, trained=True):
        self.trainings, self.now = trainings, 0.0
        self.pulled, self.down, self.takedowns = set(), set(), 0
        self.ready_at = [0.0 if trained else each for each in trainings]
        self.notes = [Note() for _ in trainings[1:]]
        self.edges = [self.controller(n) for n in range(len(self.notes))]
        self.links = {f"{side}{n}": {"addr_info": []} for side in ("lan", "wan") for n in range(9)}
        monkeypatch.setattr(carrier, "_flags", self.flags)
        monkeypatch.setattr(carrier.nettools, "links", lambda: self.links)

    def controller(self, n):
        return Carrier((f"lan{n}", f"wan{n}"), self.notes[n])

    @staticmethod
    def cable(port):
        return int(port[3:]) + port.startswith("wan")

    def is_cut(self, cable):
        return cable in self.pulled or cable in map(self.cable, self.down)

    def carriers(self):
        return [not self.is_cut(n) and self.now >= at for n, at in enumerate(self.ready_at)]

    def flags(self, port, new=None):
        if new is not None:
            self.takedowns += not new & 1 and port not in self.down
            (self.down.discard if new & 1 else self.down.add)(port)
        return (port not in self.down) | 0x40 * self.carriers()[self.cable(port)]

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            for edge in self.edges:
                edge.follow(self.now)
            self.now += STEP
            for cable, training in enumerate(self.trainings):
                if self.is_cut(cable):
                    self.ready_at[cable] = self.now + training

    def pull(self, cable, seconds):
        self.pulled.add(cable)
        self.run(seconds)
        self.pulled.remove(cable)

    def assert_settles(self, within):
        self.run(within)
        before = self.takedowns
        assert all(self.carriers())
        self.run(2 * max(self.trainings) + 1)
        assert self.takedowns == before
        assert not any(edge.problem for edge in self.edges)


@pytest.mark.parametrize("edges", [1, 2])
def test_a_pulled_cable_takes_each_edges_port_down_once(monkeypatch, edges):
    for trainings in itertools.product([0, 6, 9.5, 28], repeat=edges + 1):
        for cable, seconds in itertools.product(range(edges + 1), [2, 40]):
            line = Line(monkeypatch, trainings)
            line.run(1)
            line.pull(cable, seconds)
            assert not any(line.carriers()[n] for n in range(edges + 1) if n != cable)
            line.assert_settles(within=sum(trainings) + 4)
            assert line.takedowns == edges, (trainings, cable)


@pytest.mark.parametrize("edges", [1, 2])
@pytest.mark.parametrize("trained", [True, False])
def test_any_training_time_settles(monkeypatch, edges, trained):
    for trainings in itertools.product([2, 35, 70], repeat=edges + 1):
        line = Line(monkeypatch, trainings, trained)
        line.run(1)
        line.pull(0, 5)
        line.assert_settles(within=12 * max(trainings))


def test_a_port_that_never_comes_back_is_passed_on_in_the_end(monkeypatch):
    line = Line(monkeypatch, [6, 6])
    line.run(1)
    line.pulled.add(1)
    line.run(1)
    line.pulled = {0}
    line.run(6 + TRAINING + 1)
    assert line.edges[0].problem == "lan0 has no carrier, so wan0 is down"
    line.pulled.clear()
    line.assert_settles(within=14)


def test_a_cable_that_is_out_at_the_start_is_passed_on(monkeypatch):
    line = Line(monkeypatch, [6, 6])
    line.pull(0, AT_START + 1)
    assert line.down == {"wan0"}


def test_a_standby_brings_up_what_the_former_leader_took_down(monkeypatch):
    line = Line(monkeypatch, [6, 6])
    standby = line.controller(0)
    line.run(1)
    line.pull(0, 1)
    assert line.down == {"wan0"}
    line.edges = [standby]
    line.assert_settles(within=14)


@pytest.mark.parametrize("scope", ["link", "global"])
def test_a_port_by_which_the_machine_may_be_reached_stays_up(monkeypatch, scope):
    line = Line(monkeypatch, [1, 1])
    line.links["lan0"]["addr_info"].append({"scope": scope, "local": "an address"})
    line.run(5)
    line.pulled.add(1)
    line.run(60)
    assert line.down == ({"lan0"} if scope == "link" else set())
