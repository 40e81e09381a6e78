"""`maelstrom init`."""

import contextlib
import secrets
import shlex
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from maelstrom.model import scalars
from maelstrom.model.errors import MaelstromError
from maelstrom.model.scalars import Address
from maelstrom.model.targets import TARGETS
from maelstrom.system import files

if TYPE_CHECKING:
    from maelstrom.config.drafts import Draft

# The units' user, who must be able to read the key.
_GROUP = "maelstrom"
_OF_A_WIRE = {"lan", "gateway"}


def _alone(address: str) -> str:
    """As a prefix. What is no address is left for the site file's reader to refuse."""
    return f"{address}/{128 if ':' in address else 32}"


def _spelled(prefixes: Iterable[object]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, prefixes)))


def _flags(names: Iterable[str]) -> str:
    return ", ".join(
        sorted(f"--{n.replace('prefixes', 'prefix').replace('_', '-')}" for n in names)
    )


def _peer_address(text: str) -> Address:
    from maelstrom.service.names import look_up

    try:
        found = scalars.address_or_name(text.strip())
        return look_up(found)[0] if isinstance(found, str) else found
    except OSError as error:
        raise MaelstromError(f"no address is found for {text} ({error.strerror})") from None
    except ValueError as error:
        raise MaelstromError(f"the peer's address: {error}") from None


def _described(options: dict[str, Any]) -> "Draft":
    from maelstrom.config.drafts import Draft, End

    own = End(options["site"], options["address"], options["prefixes"])
    peer = End(options["peer"], options["peer_address"], options["peer_prefixes"])
    return Draft(own, peer, **{key: options[key] for key in ("wan", "lan", "target", "gateway")})


def _surveyed(options: dict[str, Any], given: dict[str, Any]) -> tuple["Draft", Address]:
    """What is given holds. Also returns the peer's address, which the draft may have by name."""
    from maelstrom.config.drafts import Draft, End
    from maelstrom.dataplane.linux import survey

    named = given.get("peer_address") or click.prompt("The other site's address", err=True).strip()
    found = survey.towards(far := _peer_address(named))
    address = given.get("address", str(found.address))
    attach = options["attach"] or ("router" if found.behind else "host")
    behind = (found.behind or found.beside) if attach == "router" else []
    own = _spelled([_alone(address), *given.get("prefixes", behind)])
    beyond = _spelled([ip_network(far), *given.get("peer_prefixes", found.beyond)])
    draft = Draft(
        End(options["site"], address, own),
        End(options["peer"], named, beyond),
        given.get("wan", found.interface),
        attach=attach,
        gateway=str(found.gateway or ""),
    )
    return draft, far


def _joined(file: Path, given: dict[str, Any]) -> tuple["Draft", str]:
    from maelstrom.config.addressing import machines_own
    from maelstrom.config.drafts import Draft, Invitation
    from maelstrom.dataplane.linux import survey

    invited, mine = Invitation.load(file), machines_own()
    own, peer = invited.own, invited.peer
    if ip_address(own.address) not in mine:
        raise MaelstromError(
            f"{file} is for the machine with the address {own.address}, which this one does not "
            "have. If NAT lies between the sites, join them by a tunnel: see docs/deployment.md"
        )
    found, listed = survey.towards(ip_address(peer.address)), list(map(ip_network, own.prefixes))
    is_host = all(each.num_addresses == 1 and each.network_address in mine for each in listed)
    if more := [str(prefix) for prefix in found.behind if prefix not in listed]:
        click.echo(
            f"Note: site {peer.name} does not know of {', '.join(more)} behind this machine. To "
            f"protect that, add it to `prefixes` here, and to `peers.{own.name}.prefixes` there.",
            err=True,
        )
    attach = given.get("attach", "host" if is_host and not more else "router")
    gateway = str(found.gateway or "")
    draft = Draft(own, peer, given.get("wan", found.interface), attach=attach, gateway=gateway)
    return draft, invited.key


def _write(
    file: Path, draft: "Draft", key: str | None = None, invitation: str | None = None
) -> None:
    """All of the files, or none."""
    from maelstrom.config import document, sitefile

    try:
        sitefile.read(document.parse(file, draft.text()))
    except MaelstromError as error:
        raise MaelstromError(f"nothing was written, since it would be refused: {error}") from None
    if str(file) == "-":
        return click.echo(draft.text(), nl=False)
    key_file, join_file = (file.parent / f"{draft.peer.name}.{end}" for end in ("key", "join"))
    texts = {key_file: key and f"{key}\n", join_file: invitation}
    with contextlib.ExitStack() as undo:
        files.write_for_user(file, draft.text(key and key_file.name))
        undo.callback(file.unlink)
        for secret, text in texts.items():
            if text:
                files.write_for_user(secret, text, mode=0o600)
                undo.callback(secret.unlink)
        undo.pop_all()
    if not key:
        return click.echo(f"Wrote {file}. Edit it, and then run `maelstrom check {file}`.")
    with contextlib.suppress(LookupError, PermissionError):
        shutil.chown(key_file, group=_GROUP)
        key_file.chmod(0o640)

    own, peer, via = draft.own, draft.peer, f" via {draft.gateway}" * bool(draft.gateway)
    click.echo(f"Site {own.name} is this {draft.attach}: {own.address} on {draft.wan}{via}.")
    click.echo(f"It protects the traffic between {', '.join(own.prefixes)}")
    click.echo(f"and {', '.join(peer.prefixes)} at site {peer.name}.")
    click.echo(f"Wrote {file} and {key_file}. Start with `maelstrom up {shlex.quote(str(file))}`.")
    if invitation:
        click.echo(
            f"Copy {join_file}, which holds the key, to site {peer.name}, and run "
            f"`maelstrom init --join {join_file.name}` there."
        )


@click.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(path_type=Path), default="site.yaml")
@click.option("--join", type=click.Path(path_type=Path), help="The file that the other site wrote.")
@click.option("--attach", type=click.Choice(scalars.ATTACHMENTS, case_sensitive=False))
@click.option("--site", default="a")
@click.option("--target", default="linux", type=click.Choice(list(TARGETS), case_sensitive=False))
@click.option("--lan", default="lan0", help="A wire's interface towards the site.")
@click.option("--wan", default="wan0", help="The interface towards the long link.")
@click.option("--address", default="10.1.0.253", help="The edge's own.")
@click.option("--gateway", help="The router on a wire's WAN side.")
@click.option("--prefix", "prefixes", multiple=True, default=["10.1.0.0/24"], help="The site's.")
@click.option("--peer", default="b")
@click.option("--peer-address", default="10.2.0.253", help="Or its DNS name.")
@click.option("--peer-prefix", "peer_prefixes", multiple=True, default=["10.2.0.0/24"])
@click.pass_context
def init(context: click.Context, /, file: Path, join: Path | None, **options: Any) -> None:
    """Write a commented site file. FILE may be - for standard output.

    On a router or a host, it finds all but the peer by itself, and also writes a key and the file
    that the other site joins by. That is when it is given --attach, or only the peer, or runs at a
    terminal. The defaults are an example's, for a bump in the wire.
    """
    from maelstrom.config.drafts import Invitation

    source = context.get_parameter_source
    given = {key: value for key, value in options.items() if source(key) != ParameterSource.DEFAULT}
    is_bare = given.keys() <= {"site", "peer", "peer_address", "peer_prefixes"} and str(file) != "-"
    is_machine = is_bare and ("peer_address" in given or sys.stdin.isatty())
    if not (join or options["attach"] in ("router", "host") or is_machine):
        return _write(file, _described(options))

    unused = given.keys() - {"attach", "wan"} if join else given.keys() & _OF_A_WIRE
    if unused or options["attach"] == "wire" or options["target"] != "linux":
        wrong = _flags(unused or given.keys() & {"attach", "target"})
        raise MaelstromError(
            f"{wrong} does not go with {'--join' if join else 'a router or a host'}"
        )
    if str(file) == "-":
        raise MaelstromError("a key is written beside the site file, so give that a name")
    files.check_free(file)
    if join:
        return _write(file, *_joined(join, given))
    (draft, far), key = _surveyed(options, given), secrets.token_hex(32)
    _write(
        file, draft, key, Invitation(replace(draft.peer, address=str(far)), draft.own, key).text()
    )
