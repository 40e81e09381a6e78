"""The dpdk target's switch is ours, so it has tests beyond those of the pipeline."""

import itertools

import finsy
import pytest

from maelstrom.dataplane.p4 import compiler
from rig import p4runtime, switches


@pytest.fixture(scope="session")
def config():
    return p4runtime.config("dpdk")


@pytest.fixture(scope="session")
def schema():
    return finsy.P4Schema(compiler.locate("dpdk").p4info)


@pytest.fixture
def start(request, tmp_path_factory):
    def start(kind=switches.Dpdk):
        switch = kind(tmp_path_factory.mktemp("dpdk"))
        request.addfinalizer(switch.close)
        return switch

    return start


@pytest.fixture
def connect(request, schema):
    def connect(switch):
        client = p4runtime.Client(switch.settings.address, schema)
        request.addfinalizer(client.close)
        return client

    return connect


@pytest.fixture(scope="module")
def switch(request, tmp_path_factory):
    switch = switches.Dpdk(tmp_path_factory.mktemp("dpdk"))
    request.addfinalizer(switch.close)
    return switch


@pytest.fixture(scope="session")
def election_ids():
    return itertools.count(1)


@pytest.fixture
def primary(switch, connect, config, election_ids):
    """The controller of `switch`, which has a fresh pipeline."""
    client = connect(switch)
    client.bid(next(election_ids))
    client.load(config)
    switch.dataplane.flush()
    return client
