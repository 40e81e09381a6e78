from contextlib import closing

import pytest

from rig import switches
from rig.edge import Edge
from rig.frames import Traffic

ON_BMV2 = [pytest.mark.root, pytest.mark.bmv2]
SWITCHES = [
    pytest.param(switches.Bmv2, id="bmv2", marks=ON_BMV2),
    pytest.param(switches.Stepped, id="stepped", marks=ON_BMV2),
    pytest.param(switches.Dpdk, id="dpdk", marks=[pytest.mark.root, pytest.mark.dpdk]),
]


@pytest.fixture(scope="session", params=SWITCHES)
def running_edge(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ptf")
    with closing(request.param(folder)) as switch, closing(Edge(switch)) as edge:
        yield edge


@pytest.fixture
def edge(running_edge):
    """Site A's edge, protecting to site B with the default code and empty bins."""
    running_edge.configure()
    running_edge.forget()
    return running_edge


@pytest.fixture
def traffic():
    return Traffic()
