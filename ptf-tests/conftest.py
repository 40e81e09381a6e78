import re
from contextlib import closing
from pathlib import Path

import pytest

from maelstrom.config import sitefile
from rig import chip, switches
from rig.edge import Edge
from rig.frames import Traffic

ON_BMV2 = [pytest.mark.root, pytest.mark.bmv2]
SWITCHES = [
    pytest.param(switches.Bmv2, id="bmv2", marks=ON_BMV2),
    pytest.param(switches.Stepped, id="stepped", marks=ON_BMV2),
    pytest.param(chip.Bfrt, id="bfrt", marks=[*ON_BMV2, pytest.mark.sde]),
    pytest.param(switches.Dpdk, id="dpdk", marks=[pytest.mark.root, pytest.mark.dpdk]),
]
# They ask for P4Runtime's election. controller/tests/test_bfrt.py has BF Runtime's counterparts.
ONLY_P4RUNTIME = ("test_a_deposed_leader_cannot_write",)


def pytest_addoption(parser):
    parser.addoption(
        "--switch",
        type=Path,
        metavar="SITE.yaml",
        help="run the PTF suite on the switch that this site file names, and overwrite its tables",
    )
    parser.addoption(
        "--port-map",
        default="",
        metavar="lan=IF,wan=IF,helper=IF",
        help="the interfaces here that are cabled to that switch's ports",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "walks: only for the pipeline of p4src/tna")


def pytest_generate_tests(metafunc):
    if "running_edge" in metafunc.fixturenames:
        remote = metafunc.config.getoption("switch")
        kinds = [pytest.param(switches.Remote, id="remote", marks=pytest.mark.root)]
        metafunc.parametrize(
            "running_edge", kinds if remote else SWITCHES, indirect=True, scope="session"
        )


def pytest_collection_modifyitems(config, items):
    def speaks_bfrt(item):
        if remote := config.getoption("switch"):
            return sitefile.load(remote).attachment.protocol == "bfrt"
        return item.callspec.params["running_edge"] is chip.Bfrt

    def applies(item):
        if "running_edge" not in item.fixturenames:
            return True
        if getattr(item, "originalname", "") in ONLY_P4RUNTIME:
            return not speaks_bfrt(item)
        if not item.get_closest_marker("walks"):
            return True
        if remote := config.getoption("switch"):
            return sitefile.load(remote).target.walks
        return item.callspec.params["running_edge"].target.walks

    items[:] = filter(applies, items)


def remote_switch(config):
    interfaces = dict(re.findall(r"(\w+)=([^,]+)", config.getoption("port_map")))
    if interfaces.keys() != set(switches.SIDES):
        pytest.exit("--switch needs --port-map lan=IF,wan=IF,helper=IF", returncode=4)
    return switches.Remote(config.getoption("switch"), interfaces)


@pytest.fixture(scope="session")
def running_edge(request, tmp_path_factory):
    if request.param is switches.Remote:
        switch = remote_switch(request.config)
    else:
        switch = request.param(tmp_path_factory.mktemp("ptf"))
    with closing(switch), closing(Edge(switch)) as edge:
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
