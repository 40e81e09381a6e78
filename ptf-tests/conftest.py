import pytest

from rig import switches
from rig.edge import Edge
from rig.frames import Traffic

SWITCHES = [
    pytest.param(switches.Bmv2, id="bmv2", marks=[pytest.mark.root, pytest.mark.bmv2]),
    pytest.param(switches.Dpdk, id="dpdk", marks=[pytest.mark.root, pytest.mark.dpdk]),
]


@pytest.fixture(scope="session", params=SWITCHES)
def running_edge(request, tmp_path_factory):
    switch = request.param(tmp_path_factory.mktemp("ptf"))
    request.addfinalizer(switch.close)
    edge = Edge(switch)
    request.addfinalizer(edge.close)
    return edge


@pytest.fixture
def edge(running_edge):
    """Site A's edge, protecting to site B with the default code and empty bins."""
    running_edge.configure()
    running_edge.forget()
    return running_edge


@pytest.fixture
def traffic():
    return Traffic()
