"""An edge's address and prefixes, which depend on how it is attached."""

from maelstrom_lab.layout import EDGE, IP_VERSIONS, TUNNEL, Site
from maelstrom_lab.settings import LabSettings


def outer(site: Site, settings: LabSettings, version: int) -> str:
    """Outside any tunnel. A host's first address is then reached only through that."""
    match settings.attachment(site):
        case "router":
            return site.uplink.address(EDGE, version)
        case "host" if not settings.nat:
            return site.subnet.address(1, version)
    return site.subnet.address(EDGE, version)


def edge(site: Site, settings: LabSettings) -> str:
    if settings.nat:
        return TUNNEL.address(site.subnet.number, settings.edge_ip_version)
    return outer(site, settings, settings.edge_ip_version)


def prefixes(site: Site, settings: LabSettings) -> list[str]:
    if settings.attachment(site) == "host":
        return [site.subnet.address(1, version) for version in IP_VERSIONS]
    own = [edge(site, settings)] * (settings.attachment(site) == "router")
    return [*(site.subnet.prefix(version) for version in IP_VERSIONS), *own]
