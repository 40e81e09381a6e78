"""A Tofino 2 under bf_switchd, played by the stand-in in front of bmv2-stepped."""

from dataclasses import replace

from maelstrom.model.ports import Line
from maelstrom.model.targets import PORTS_A_PIPE, TARGETS
from rig import switches
from rig.switchd import files
from rig.switchd.device import Device
from rig.switchd.relay import Relay
from rig.switchd.server import Server


class Bfrt:
    target = TARGETS["tofino2"]

    def __init__(self, folder):
        self._bmv2 = bmv2 = switches.Stepped(folder)
        self.ports, self.dataplane, self.burst = bmv2.ports, bmv2.dataplane, bmv2.burst
        self.inside = bmv2.inside
        self.limit_repairs, self.limit_recirculation = bmv2.limit_repairs, bmv2.limit_recirculation
        bmv2.settings = replace(bmv2.settings, loopbacks=bmv2.settings.loopbacks[1:])
        # BMv2's ports are neighbours, so they are too close for 100G.
        self.settings = replace(
            bmv2.settings,
            protocol="bfrt",
            address=f"unix:{folder}/bfrt.sock",
            device_id=0,
            pipeline=files.pipeline(folder / "pipeline", "tofino2"),
            loopbacks=tuple(PORTS_A_PIPE + port for port in bmv2.settings.loopbacks),
            lines=(Line(25),) * 3,
            loopback_speed=25,
        )
        try:
            self._relay = Relay(bmv2.settings.address)
            device = Device("tofino2", relay=self._relay)
            device.recirculating = [self.settings.return_port]
            self._server = Server(device, self.settings.address)
        except BaseException:
            bmv2.close()
            raise

    def close(self):
        self._server.close()
        self._relay.close()
        self._bmv2.close()
