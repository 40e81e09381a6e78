"""`maelstrom plan`."""

from dataclasses import asdict, replace

import click

from maelstrom.cli import common
from maelstrom.model.codes import AUTO, COUNT, DEFAULT_CODE, is_auto, parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Peer
from maelstrom.model.targets import MAX_LOOPBACKS, TARGETS
from maelstrom.model.units import parse_duration, parse_fraction, parse_rate, parse_size
from maelstrom.planning import capacity, overlay, planner


@click.group()
def plan() -> None:
    """Choose a code, size a deployment, or judge an overlay tree."""


def _positive(option: str, value: float) -> float:
    if not value:
        raise MaelstromError(f"{option} must be above 0")
    return value


def _rate(option: str, text: str) -> float:
    return _positive(option, parse_rate(text))


def _loss(text: str) -> float:
    if (loss := parse_fraction(text)) > 0.5:
        raise MaelstromError("no code here is of use above 50% loss")
    return loss


@plan.command("capacity", context_settings={"show_default": True})
@click.option("--code", "spelled", show_default=f"{DEFAULT_CODE}, or with --loss auto")
@click.option("--delayed", is_flag=True, help="With delayed XORs.")
@click.option("--loss", help="Take the code that auto would choose at this loss, as in 0.1%.")
@click.option("--burst", default=1, type=click.IntRange(1, 10_000), help="Packets lost in a row.")
@click.option("--max-overhead", default=f"{Peer.max_overhead:.0%}", help="The cap for auto.")
@click.option(
    "--loopbacks", type=click.IntRange(1, MAX_LOOPBACKS), help="The ports that there are."
)
@click.option("--sizes", default="1500", help=f"IP lengths: 1500, {capacity.IMIX} or imix.")
@click.option("--rate", default="100G", help="The traffic to protect.")
@click.option("--target", default="tofino", type=click.Choice(["tofino", "tofino2"]))
@click.option("--port-rate", default="100G", help="The speed of a loopback port.")
@click.option("--wan-mtu", default=1500, type=click.IntRange(1280, 9216))
@click.option(
    "--helper-pps",
    default=capacity.HELPER_PPS,
    type=click.IntRange(min=1),
    help="Originals and segments a second that one core of a helper takes.",
)
@common.as_json
def plan_capacity(
    spelled: str | None,
    delayed: bool,
    loss: str | None,
    burst: int,
    max_overhead: str,
    loopbacks: int | None,
    sizes: str,
    rate: str,
    target: str,
    port_rate: str,
    wan_mtu: int,
    helper_pps: int,
    as_json: bool,
) -> None:
    """Calculate what a code takes of a Tofino, and how many helpers the far side needs."""
    mix, choice, resubmits = capacity.parse_mix(sizes), None, TARGETS[target].resubmits
    wanted, port = _rate("--rate", rate), _rate("--port-rate", port_rate)
    if loss is not None:
        if delayed or not is_auto(spelled or AUTO):
            raise MaelstromError("with --loss, auto chooses: leave --code and --delayed out")
        cap = _positive("--max-overhead", parse_fraction(max_overhead))
        link = capacity.Link(_loss(loss), burst, cap, loopbacks, resubmits)
        choice = capacity.autos_choice(link, mix, wanted, port)
        spelled, delayed = str(choice.code), choice.delayed
    elif spelled and is_auto(spelled):
        raise MaelstromError("what auto chooses depends on the link: add --loss, as in --loss 0.1%")
    code = DEFAULT_CODE if spelled is None else parse_code(spelled)
    if code is None or not code.is_xor:
        raise MaelstromError(f"the code {code or 'off'} recirculates nothing: name an xor code")
    TARGETS["tofino"].check_code(code)
    if max(mix) > wan_mtu:
        raise MaelstromError(f"packets of {max(mix)} bytes exceed --wan-mtu, and pass unprotected")
    work = capacity.per_packet(code, mix, delayed, wan_mtu, resubmits)
    found = capacity.plan(code, mix, work, wanted, port, helper_pps)
    if choice:
        found = replace(found, loopback_ports=choice.ports)

    limits = capacity.exceeded(found, port, loopbacks)
    if as_json:
        chosen = {
            "code": str(code),
            "delayed": delayed,
            "measures": bool(choice and choice.measures),
        }
        common.print_json({**chosen, **asdict(found), "exceeds": limits})
        return
    rows = {
        "passes per packet": f"{found.passes_per_packet:.1f}",
        "recirculated bytes per packet": f"{found.recirculated_bytes_per_packet:,.0f}",
        "protected per loopback port": f"{found.protected_gbit_per_loopback_port:.2f} Gbit/s",
        "loopback ports": f"{found.loopback_ports}, and the return port",
        "on the return port": f"{found.return_port_gbit:.1f} Gbit/s",
        "on the WAN": f"{found.wan_gbit:.1f} Gbit/s",
        "coder pipe's packet rate": f"{found.pipe_load:.0%} used",
        "channels at full depth": str(found.channels),
        "helpers at the far side": f"{found.helpers} cores, calculated at {helper_pps:,} packets/s",
    }
    if choice:
        only = ", which only measures the loss" * choice.measures
        click.echo(f"At {loss} loss, auto chooses {code}{' with delayed XORs' * delayed}{only}.")
    click.echo(f"{code} at {wanted / 1e9:g} Gbit/s on a Tofino, calculated:")
    for label, value in rows.items():
        click.echo(f"  {label:<31}{value}")
    for text in limits:
        click.echo(f"This does not fit: {text}.")


def _late(seconds: float | None) -> str:
    return "-" if seconds is None else f"{1000 * seconds:.1f} ms"


def _print_predictions(found: list[planner.Prediction]) -> None:
    width = max(22, *(len(each.code) for each in found))
    row = (f"{{:<{width}}}" + "{:>9}{:>15}{:>11}{:>11}{:>15}").format
    click.echo(row("code", "overhead", "residual loss", "mean late", "99% late", "paper's bound"))
    for each in found:
        left = f"{each.residual_loss:.5%}" if each.unrecovered else f"0 of {each.lost:,}"
        late = _late(each.mean_lateness), _late(each.p99_lateness)
        bound = f"{each.paper['recovery_at_least']:.2%}" if each.paper else "-"
        click.echo(row(each.code, f"{each.overhead:.1%}", left, *late, bound))
    click.echo(
        f"Simulated on the real decoder, {found[0].packets:,} packets a row. The paper's bound is "
        "the least share recovered, if losses are independent."
    )


@plan.command("code", context_settings={"show_default": True})
@click.option("--loss", required=True, help="As in 1%.")
@click.option("--burst", default=1, type=click.IntRange(1, 10_000), help="Packets lost in a row.")
@click.option("--pps", "--packet-rate", type=click.FloatRange(0.1, 1e9), help="Packets a second.")
@click.option("--rate", default="100M", help="The traffic, where --pps is not given.")
@click.option("--sizes", default="1500", help=f"IP lengths: 1500, {capacity.IMIX} or imix.")
@click.option("--max-overhead", help="In bytes, as in 15%.")
@click.option("--max-latency", help="For 99% of the recovered packets, as in 20ms.")
@click.option("--residual", default="0.001%", help="The loss that may remain.")
@click.option("--target", default="linux", type=click.Choice(list(TARGETS), case_sensitive=False))
@click.option("--code", "spelled", help="Judge this code, in place of choosing one.")
@click.option(
    "--block-codes/--no-block-codes",
    default=None,
    help="Consider them, and sliding windows. By default on linux alone.",
)
@click.option("--round-trip", default="100ms", help="For a sliding window's asks.")
@click.option("--delayed", is_flag=True, help="That code has delayed XORs.")
@common.as_json
def plan_code(
    loss: str,
    burst: int,
    pps: float | None,
    rate: str,
    sizes: str,
    max_overhead: str | None,
    max_latency: str | None,
    residual: str,
    target: str,
    spelled: str | None,
    block_codes: bool | None,
    round_trip: str,
    delayed: bool,
    as_json: bool,
) -> None:
    """Recommend a code for a link, and predict what stays lost and how late the rest is."""
    question = planner.Question(
        TARGETS[target],
        _loss(loss),
        burst,
        pps or 0,
        capacity.parse_mix(sizes),
        _positive("--max-overhead", parse_fraction(max_overhead)) if max_overhead else None,
        _positive("--max-latency", parse_duration(max_latency)) if max_latency else None,
        parse_fraction(residual),
        not TARGETS[target].has_switch if block_codes is None else block_codes,
        parse_duration(round_trip),
    )
    if question.round_trip > 10:
        raise MaelstromError("plans take a round trip of at most 10 s")
    question = replace(question, packets_a_second=pps or _rate("--rate", rate) / 8 / question.frame)
    if not question.packets_a_second >= 0.1:
        raise MaelstromError("plans take at least 0.1 packets a second")
    if spelled is None:
        found = planner.recommend(question)
    elif (given := parse_code(spelled)) and given != COUNT:
        question.target.check_code(given)
        found = [planner.predict(question, given, delayed)]
    else:
        raise MaelstromError(f"the code {given or 'off'} recovers nothing: name another")

    best, *others = found
    warnings = planner.warnings(question, best)
    if as_json:
        rest = {"alternatives": list(map(asdict, others)), "warnings": warnings}
        return common.print_json(asdict(best) | rest)
    if spelled is None:
        click.echo(f"Recommended: {best.code}{', with delayed XORs' * best.delayed}\n")
    if settings := best.settings.spelled():
        click.echo(f"It needs {', '.join(f'{key}: {text}' for key, text in settings.items())}\n")
    _print_predictions(found)
    for text in warnings:
        click.echo(f"Warning: {text}.")


@plan.command("multicast", context_settings={"show_default": True})
@click.option("--nodes", required=True, type=click.IntRange(2, 10**7), help="In the tree.")
@click.option("--buffer", default="64kB", help="Each of a node's TCP buffers.")
@click.option("--pause", default="1s", help="How long a node stalls, on average.")
@click.option("--every", default="1h", help="How long it runs between two stalls, on average.")
@click.option("--rate", default="1G", help="Of each node's link.")
@common.as_json
def plan_multicast(
    nodes: int, buffer: str, pause: str, every: str, rate: str, as_json: bool
) -> None:
    """Predict what an overlay tree of TCP connections would deliver, in place of IP multicast."""
    tree = overlay.Tree(
        nodes,
        round(_positive("--buffer", parse_size(buffer))),
        round(_rate("--rate", rate)),
        _positive("--pause", parse_duration(pause)),
        _positive("--every", parse_duration(every)),
    )
    simulated = overlay.simulate(tree) if nodes <= overlay.MAX_SIMULATED else None
    bound, undisturbed = overlay.bound(tree), tree.rate_bps / min(2, nodes - 1)
    if as_json:
        found = {"undisturbed_bps": undisturbed, "bound": bound, "simulated": simulated}
        return common.print_json(asdict(tree) | found)
    click.echo(
        f"A binary tree of {nodes:,} nodes delivers {undisturbed / 1e6:,.0f} Mbit/s undisturbed."
    )
    for label, share in (("At most, with these pauses", bound), ("Simulated", simulated)):
        if share is not None:
            click.echo(
                f"{label}: {share * undisturbed / 1e6:,.1f} Mbit/s, a fall of {1 - share:.0%}."
            )
    if simulated is None:
        click.echo(f"Trees of over {overlay.MAX_SIMULATED:,} nodes are not simulated.")
    click.echo("Under IP multicast, a node's pause holds up no other.")
