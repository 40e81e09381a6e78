"""What tests need of the machine, `--require` to insist on it, and how failures are shown."""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest
import trustme

from maelstrom import bmv2
from maelstrom.dataplane.p4 import dpdk
from maelstrom.dataplane.p4.bfrt import messages
from maelstrom.system import paths
from maelstrom_lab import racks


def _lacks_root() -> str | None:
    if os.geteuid():
        return "needs root: run `sudo make test`"
    probe = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True)
    return f"needs namespaces: {probe.stderr.strip()}" if probe.returncode else None


def _lacks_bmv2() -> str | None:
    if missing := bmv2.missing_tools():
        return f"needs {' and '.join(missing)}: see targets/bmv2/README.md"
    return None


def _lacks_dpdk() -> str | None:
    if missing := dpdk.missing_tools():
        return f"needs {' and '.join(missing)}: see targets/dpdk/README.md"
    return None


def _lacks_etcd() -> str | None:
    return None if racks.find_etcd() else "needs etcd: run `make setup`"


def _lacks_sde() -> str | None:
    folder = os.environ.get("SDE_INSTALL")
    if folder and messages.package() and Path(folder, "share/bf_rt_shared").is_dir():
        return None
    return "needs SDE_INSTALL, with bfrt_grpc and share/bf_rt_shared: see targets/tofino/README.md"


def _lacks_stratum() -> str | None:
    if os.environ.get("STRATUM_PROTOS") and shutil.which("protoc"):
        return None
    return "needs STRATUM_PROTOS and protoc: see targets/tofino/README.md"


# By marker: what it stands for, and a function that says why this machine falls short, if it does.
NEEDS: dict[str, tuple[str, Callable[[], str | None]]] = {
    "root": ("root and network namespaces", _lacks_root),
    "bmv2": ("p4c and BMv2", _lacks_bmv2),
    "dpdk": ("DPDK", _lacks_dpdk),
    "etcd": ("etcd", _lacks_etcd),
    "sde": ("the Tofino SDE's BF Runtime files", _lacks_sde),
    "stratum": ("Stratum's schemas", _lacks_stratum),
}
# Few machines have these, so to require BMv2 or root does not require them too.
FOREIGN = {"sde", "stratum"}


@cache
def _shortfall(marker: str) -> str | None:
    return NEEDS[marker][1]()


def _required(config: pytest.Config) -> set[str]:
    return {name for names in config.getoption("require") for name in names.split(",") if name}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--require",
        action="append",
        default=[],
        metavar="MARKER[,MARKER]",
        help=f"fail, not skip, tests with these markers that cannot run: {', '.join(NEEDS)}",
    )
    parser.addoption(
        "--helper-io",
        choices=["rings", "xdp"],
        default="rings",
        help="how the helpers beside the lab's switches get their frames",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker, (meaning, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {meaning}")
    if unknown := _required(config) - NEEDS.keys():
        raise pytest.UsageError(
            f"cannot require {', '.join(sorted(unknown))}: choose from {', '.join(NEEDS)}"
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    markers = [marker for marker in NEEDS if item.get_closest_marker(marker)]
    if reasons := "; ".join(filter(None, map(_shortfall, markers))):
        # Whatever the cause: a BMv2 test that is skipped for want of root has not run either.
        absent = FOREIGN.intersection(filter(_shortfall, markers))
        if _required(item.config).intersection(absent or markers):
            pytest.fail(f"required, but it {reasons}", pytrace=False)
        pytest.skip(reasons)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for marker in NEEDS:
        if reason := _shortfall(marker):
            terminalreporter.write_line(f"No `{marker}` test ran. Each {reason}")


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    """Lists of packets differ by number. Their bytes would fill thousands of lines."""
    if op != "==" or not (isinstance(left, list) and isinstance(right, list)):
        return None
    if len(left + right) < 10 or not all(isinstance(each, bytes) for each in left + right):
        return None
    found = [f"{len(left)} packets == {len(right)} packets"]
    for side, one, other in (("left", left, right), ("right", right, left)):
        if more := Counter(one) - Counter(other):
            places = [one.index(packet) for packet in more]
            found.append(f"{more.total()} more on the {side}, from these places: {places[:20]}")
    return found if found[1:] else [*found, "the same packets, in another order"]


@pytest.fixture(scope="session")
def promtool():
    if not (
        found := shutil.which("promtool") or shutil.which(paths.ROOT / "build/tools/bin/promtool")
    ):
        pytest.skip("needs promtool: run `make test`")
    return found


@pytest.fixture(scope="session")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium")
    return found


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with `ca.pem`, and NAME.pem and NAME.key for server, client and stranger."""
    folder, ca = tmp_path_factory.mktemp("tls"), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    for name, signer in (("server", ca), ("client", ca), ("stranger", trustme.CA())):
        issued = signer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder
