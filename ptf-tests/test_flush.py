"""Ticks flush bins by age, within the budget."""

import time

import pytest

from rig.edge import header, peer

SOON = 0.001


def age():
    """Long enough for bins with a flush age of SOON, and for their clones to come round."""
    time.sleep(0.03)


@pytest.mark.parametrize("length", [40, 1500])
def test_a_lone_packet_is_flushed_once_in_every_layer(edge, traffic, length):
    edge.configure(peer(code="xor:8:1,3,4", flush_age=SOON))
    edge.protect([traffic.frame(length)])
    edge.tick([0, 0, 0])
    edge.expect(repairs=edge.flushed((0, 0), (1, 0), (2, 0)))
    edge.tick([0, 0, 0])
    edge.expect()
    assert edge.counted("sent")["flushes"] == 3


def test_a_tick_flushes_only_the_bins_that_it_names(edge, traffic):
    edge.configure(peer(code="xor:16:4,5", flush_age=SOON))
    edge.protect(traffic.mixed(3))
    edge.tick([1, 2])
    edge.expect(repairs=edge.flushed((0, 1), (1, 2)))
    edge.tick([3, 200])
    edge.tick([0, 0], channel=0)
    edge.tick([0, 0], channel=9)
    edge.expect()


def test_a_young_bin_waits_and_later_layers_wait_longer(edge, traffic):
    edge.configure(peer(code="xor:64:1,30", flush_age=1.0))
    started = time.monotonic()
    edge.protect([traffic.frame(200)], settle=False)
    passed = time.monotonic()
    while not edge.repairs and time.monotonic() < started + 10:
        ticked = time.monotonic()
        edge.tick([0, 0])
        edge.pump(0.1)
    [repair] = edge.expect(repairs=edge.flushed((0, 0)))
    oldest, youngest = time.monotonic() - started, ticked - passed
    assert oldest > 1
    assert max(0.95, youngest - 0.5) * 950 <= header(repair).age <= oldest * 1050


@pytest.mark.parametrize("delayed", [False, True], ids=["prompt", "delayed"])
def test_a_flush_leaves_the_schedule_alone(edge, traffic, delayed):
    edge.configure(peer(code="xor:4:1,3", flush_age=SOON, delayed=delayed, budget=10**8))
    for lap in range(12):
        edge.protect(traffic.mixed(1 + lap % 5), settle=False)
        age()
        edge.tick([0, lap % 3], credit=1 << 22)
        edge.expect(repairs=edge.flushed((0, 0), (1, lap % 3)), settle=False)
    assert edge.protect(traffic.mixed(30))


def test_flushes_stop_when_the_credit_is_spent(edge, traffic):
    # The least budget: the credit is capped at 8192 bytes.
    edge.configure(peer(code="xor:64:1,1", flush_age=SOON, budget=1))
    edge.tick()
    spent = layer_one = 0
    for _ in range(12):
        edge.protect([traffic.frame(900)], settle=False)
        age()
        credit = 8192 - spent
        due = [(layer, 0) for layer, least in enumerate((0, 4096)) if credit > least]
        layer_one += len(due) == 2
        edge.tick([0, 0], credit=0)
        spent += sum(map(len, edge.expect(repairs=edge.flushed(*due))))
    assert 8192 <= spent < 8192 + 1100
    assert layer_one == 2

    edge.tick([0, 0], credit=spent - 8192)
    edge.expect()
    edge.tick([0, 0], credit=1)
    assert edge.expect(repairs=edge.flushed((0, 0)))


def test_scheduled_repairs_use_up_the_credit_but_leave_no_debt(edge, traffic):
    edge.configure(peer(code="xor:2:1", flush_age=SOON, budget=1))
    edge.tick()
    assert len(edge.protect([traffic.frame(1000) for _ in range(41)])) == 20
    edge.tick(credit=0)
    edge.expect()
    edge.tick(credit=1)
    assert edge.expect(repairs=edge.flushed((0, 0)))


def test_a_budget_of_zero_never_flushes(edge, traffic):
    edge.configure(peer(flush_age=SOON, budget=0))
    edge.protect([traffic.frame(100)])
    edge.tick()
    assert not edge.expect()
