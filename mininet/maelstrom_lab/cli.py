"""`maelstrom lab` and `maelstrom demo`."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import click

from maelstrom.cli.common import print_json
from maelstrom.system import paths
from maelstrom_lab import demo as demo_runs
from maelstrom_lab import display, edges, emulator, layout, lifecycle, options, overhead
from maelstrom_lab.benchmark import targets as bench
from maelstrom_lab.experiments import commands as experiments
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import PRESETS, LabSettings, LinkSettings
from maelstrom_lab.tuning.command import tuning


def _name_alternatives(targets: tuple[str, ...]) -> None:
    for text in edges.alternatives(targets):
        click.echo(f"Note: {text}.", err=True)


@click.group(commands=[*experiments.COMMANDS, tuning])
def lab() -> None:
    """Run two sites and a lossy long link on this machine."""


@lab.command()
@options.target
@options.attach
@click.option("--nat", is_flag=True, help="Put site a behind NAT, and the edges on a tunnel.")
@click.option("--offloads", is_flag=True, help="Leave the interfaces' offloads on.")
@options.helper_io
@options.code
@click.option("--preset", type=click.Choice(list(PRESETS), False), help="A satellite link.")
@options.link
@click.option("--titrate", is_flag=True, help="Make each edge the bottleneck.")
@click.option("--in-order", is_flag=True, help="Release packets in the sender's order.")
@click.option("--split", "split_mode", is_flag=True, help="Terminate TCP at the edges.")
@options.helpers
@click.option("--shards", type=click.Choice([str(2**n) for n in range(7)]), help="16 for racks.")
@options.wan_mtu
@options.lan_mtu
@click.option("--sites", type=click.IntRange(2, 3), default=2, help="Site c lies behind site b.")
@click.option("--ipv6-edges", is_flag=True, help="Send repairs and heartbeats over IPv6.")
@options.as_json
def up(
    target: tuple[str, ...] | None,
    attach: tuple[str, ...] | None,
    nat: bool,
    offloads: bool,
    helper_io: str,
    code: str | None,
    preset: str | None,
    titrate: bool,
    in_order: bool,
    split_mode: bool,
    helpers: tuple[int, ...] | None,
    shards: str | None,
    wan_mtu: int | None,
    lan_mtu: int | None,
    sites: int,
    ipv6_edges: bool,
    as_json: bool,
    **link: Any,
) -> None:
    """Start the lab, and return once its edges are protecting."""
    lifecycle.enter()
    if link["rate"] == link["delay"] == 0 and link["loss"] is None:
        # These two alone ask for a plain wire.
        link["loss"] = 0.0
    attach = options.attachments_for(sites, attach, nat)
    if not target and set(attach) != {"wire"}:
        target = ("linux",)
    settings = LabSettings(
        options.targets_for(sites, target),
        attach=attach,
        nat=nat,
        offloads=offloads,
        helper_io=helper_io,
        link=(PRESETS[preset] if preset else LinkSettings()).changed(**options.given(link)),
        titrate=titrate,
        site_keys={"split": "on"} if split_mode else {},
        helpers=helpers or (),
        peer_keys=options.given({"in_order": in_order or None, "shards": shards and int(shards)}),
        edge_ip_version=6 if ipv6_edges else 4,
        **options.given({"code": code, "wan_mtu": wan_mtu, "lan_mtu": lan_mtu}),
    )
    with lifecycle.running(settings, stay=True) as started:
        found = started.status()
    if as_json:
        print_json(found)
    else:
        click.echo(
            f"The lab is up: target {display.targets(settings.targets)}, code {settings.code}"
        )
        display.link_settings(found["link"])
        hosts = (host for site in started.sites for host in site.hosts)
        click.echo("Hosts: " + ", ".join(f"{host} {layout.host_address(host)}" for host in hosts))
        with started.entered("a1"):
            default = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
        click.echo(f"Their TCP uses {default} unless a program chooses, as `iperf3 -C cubic` does.")
    if not target:
        _name_alternatives(settings.targets)


@lab.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("node")
@click.argument("command", nargs=-1, required=True)
def execute(node: str, command: tuple[str, ...]) -> None:
    """Run COMMAND on a node, as in: exec a1 -- ping 10.2.0.1"""
    lifecycle.enter()
    words = command[1:] if command[0] == "--" else command
    if not words:
        raise click.UsageError("Missing a command after `--`.")
    line = Lab().command(node, words)
    if not shutil.which(words[0]):
        click.echo(f"Error: {words[0]}: command not found", err=True)
        sys.exit(127)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(line[0], line)


@lab.command()
@click.argument("part")
def kill(part: str) -> None:
    """Kill a PART without warning: helper-a, switch-b, or helper-b2, controller-b1, etcd-b."""
    lifecycle.enter()
    Lab().kill(part)


@lab.command()
@click.argument("part")
def start(part: str) -> None:
    """Start a PART again."""
    lifecycle.enter()
    Lab().start(part)


@lab.command("set")
@options.link
@click.option("--direction", type=click.Choice(emulator.DIRECTIONS), help="By default both.")
@options.as_json
def set_link(direction: str | None, as_json: bool, **link: Any) -> None:
    """Change the link under traffic. What is not named stays."""
    lifecycle.enter()
    Lab().set_link([direction] if direction else emulator.DIRECTIONS, **options.given(link))
    (print_json if as_json else display.link_settings)(emulator.status())


@lab.command()
@options.as_json
def status(as_json: bool) -> None:
    """Show the link's counts, the edges and the parts."""
    lifecycle.enter()
    (print_json if as_json else display.status)(Lab().status())


@lab.command("overhead")
@options.as_json
def measure_overhead(as_json: bool) -> None:
    """Measure repair bytes at 1, 50 and 1,000 packets a second. Takes 70 s."""
    lifecycle.enter()
    rows = []
    for row in overhead.measure(Lab()):
        click.echo(f"Measured {row['ip_length']} bytes at {row['packets_a_second']}/s", err=True)
        rows.append(row)
    (print_json if as_json else display.overhead)(rows)


@lab.command("bench")
@options.compared
@click.option("--seconds", type=click.IntRange(1, 600), default=8, help="Of each measurement.")
@click.option("--rounds", type=click.IntRange(1, 100), default=3, help="The median is shown.")
@options.as_json
def benchmark(target: tuple[str, ...] | None, seconds: int, rounds: int, as_json: bool) -> None:
    """Compare the targets' protected throughput, each in a lab of its own."""
    lifecycle.enter()
    os.environ["MAELSTROM_RUN_DIR"] = str(paths.run_dir() / "bench")
    targets = target or [name for name in edges.EDGES if not edges.unavailable(name)]
    for name in targets:
        lifecycle.check(LabSettings((name, name)))

    def progress(name: str, goodput: float) -> None:
        click.echo(f"Measured {name}: {goodput / 1e6:.0f} Mbit/s", err=True)

    (print_json if as_json else display.bench)(bench.run(targets, seconds, rounds, progress))


@lab.command()
@options.as_json
def down(as_json: bool) -> None:
    """End the lab and every program that runs in it."""
    lifecycle.enter()
    was_up = lifecycle.down()
    if as_json:
        print_json({"was_up": was_up})
    else:
        click.echo("The lab is down." if was_up else f"No lab was up in {paths.run_dir()}.")


@click.command()
@options.target
@options.code
@options.as_json
def demo(target: tuple[str, ...] | None, code: str | None, as_json: bool) -> None:
    """Show TCP collapsing on a lossy long link, and holding its rate with Maelstrom.

    The code is auto, unless another is given.
    """
    lifecycle.enter()
    # A lab of its own, beside any that the user has up.
    os.environ["MAELSTROM_RUN_DIR"] = str(paths.run_dir() / "demo")
    settings = demo_runs.settings_for(options.targets_for(2, target), code)
    lifecycle.check(settings)
    click.echo(
        f"One TCP flow over {display.link(settings.link)} each way, on the "
        f"{display.targets(settings.targets)} target. This takes about 100 s. "
        "Each half begins with 11 s of a thin stream.",
        err=True,
    )
    with display.demo_progress() as progress:
        result = demo_runs.run(settings, progress)
    (print_json if as_json else display.demo_result)(result)
    if not target:
        _name_alternatives(settings.targets)
