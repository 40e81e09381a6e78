"""Keeps a channel's measured repair bytes within a share of its measured data.

The data earns that share, and repairs spend it, flushes included. Up to half a second's earnings
are saved, and bins are flushed only out of savings. A channel in debt is muted.
"""

from maelstrom.model.codes import Code
from maelstrom.model.json import Json
from maelstrom.planning.formulas import Traffic

# Figures are averaged over about this long.
_SMOOTHING = 2.0
# A flush may spend this much at once, so it waits until there is more.
_FLUSH_BURST = 12_000
# The debt that a code within the cap may run up.
_START_FRAMES = 64
# The account is settled only now and then, so it aims a little low.
MARGIN = 0.95


class Account:
    def __init__(self) -> None:
        self.balance = 0.0
        self.bytes_a_second = 0.0
        self.packets_a_second = 0.0
        self.traffic = Traffic()
        self._repairs = self._repair_bytes = 0.0

    def settle(self, sent: Json, seconds: float, share: float, made: Code | None) -> None:
        """`sent` is the growth of the counts. `made` is the code, unless it was muted."""
        kept = _SMOOTHING / (_SMOOTHING + seconds)
        self.bytes_a_second = kept * (self.bytes_a_second + sent["bytes"] / _SMOOTHING)
        self.packets_a_second = kept * (self.packets_a_second + sent["packets"] / _SMOOTHING)
        earned = MARGIN * share * sent["bytes"] - sent["repair_bytes"]
        most = max(4 * _FLUSH_BURST, share * self.bytes_a_second / 2)
        self.balance = min(most, self.balance + earned)
        if not sent["packets"]:
            return

        frame = self.bytes_a_second / self.packets_a_second
        if made:
            scheduled = made.repairs * sent["packets"] / made.r
            self._repairs = kept * self._repairs + scheduled + made.m * sent["flushes"] / 2
            self._repair_bytes *= kept
            self._repair_bytes += sent["repair_bytes"] - self.traffic.recipe(made) * sent["packets"]
        # An XOR is no shorter than the mean packet, and has at least one segment's headers.
        least = frame + (142 if frame > 1400 else 62)
        measured = self._repair_bytes / self._repairs if self._repairs >= 10 else 0
        self.traffic = Traffic(frame, max(least, measured))

    def must_mute(self, affordable: bool) -> bool:
        """A code that will pay a debt back may have one: its staggered start needs that."""
        return self.balance < -affordable * _START_FRAMES * self.traffic.frame

    def budget(self, limit: int) -> int:
        """What spends the savings in half a second. Each change is a write, so it is coarse."""
        affordable = int(16 * (self.balance - _FLUSH_BURST))
        return min(limit, 4 ** ((affordable.bit_length() - 1) // 2)) if affordable > 0 else 0
