"""What the API takes and gives. Times are in seconds and shares are from 0 to 1."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from maelstrom.model.keys import keys_of
from maelstrom.model.site import OF_THE_PEER, Peer


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _settings(of_the_peer: bool) -> Any:
    """These are text, which is read with the rest of the site file."""
    fields: dict[str, Any] = {
        name: (
            (list[str] if key.many else bool if key.is_flag else str) | None,
            Field(None, description=key.help, examples=key.examples),
        )
        for name, key in keys_of(Peer).items()
        if (name in OF_THE_PEER) == of_the_peer
    }
    return create_model("Settings", __base__=_Request, **fields)


class ChannelSettings(_settings(of_the_peer=False)):  # type: ignore[misc]
    """Values are spelled as in the site file. Null returns a key to its default."""


class PeerSettings(_settings(of_the_peer=True), ChannelSettings):  # type: ignore[misc]
    """The same, with where the peer is."""


class Interleaves(_Request):
    interleaves: list[int] = Field(examples=[[1, 19, 41]])
    r: int | None = Field(None, description="By default that of the code in use.")


class Reload(_Request):
    prefer: Literal["file", "api"] | None = Field(None, description="Who wins a conflict.")
    discard: bool = Field(False, description="Drop all changes made through the API.")
    pipeline: bool = Field(False, description="Replace a pipeline that differs. This cuts traffic.")


class Bins(_Request):
    peers: list[str] = Field([], description="By default all.")


class Bypass(_Request):
    on: bool


class Difference(BaseModel):
    key: str
    old: Any
    new: Any


class Change(BaseModel):
    version: int
    dry_run: bool
    changes: list[Difference]


class Config(BaseModel):
    version: int
    file: str
    document: dict[str, Any] = Field(description="The site file with the API's changes.")
    changes: list[Difference] = Field(description="The API's changes; `old` is the file's value.")
    conflicts: list[str]


class Buckets(BaseModel):
    bounds: list[int]
    counts: list[int] = Field(description="Up to each bound, and last what exceeds them all.")
    sum: int


class _Traffic(BaseModel):
    packets: int
    bytes: int
    repair_segments: int
    repair_bytes: int


class Sent(_Traffic):
    epoch: int | None
    flushes: int


class Received(_Traffic):
    members: int
    lost: int
    recovered: int
    unrecovered: int
    congestion_lost: int = Field(description="Left unrepaired on purpose, to slow the senders.")
    congestion_marked: int = Field(description="Rebuilt with an ECN mark, to the same end.")
    asks: int = Field(description="Requests to the peer for more rows.")
    late_originals: int
    duplicates: int = Field(description="Of the recovered, those whose original came after all.")
    bursts: int
    longest_burst: int
    burst_lengths: Buckets
    latency_us: Buckets


class Report(BaseModel):
    """What the peer says of the traffic sent to it. The counts wrap at 2^32."""

    members: int
    lost: int
    recovered: int
    bursts: int
    longest_burst: int
    delay_us: int = Field(description="The queue that stands in that traffic's way.")
    round_trip_us: int


class Recent(BaseModel):
    """Over the last ten seconds; null where there was nothing to measure."""

    seconds: float
    sent_bps: float | None
    overhead: float | None
    received_bps: float | None
    loss: float | None
    loss_after_repair: float | None
    congestion_loss: float | None
    mean_burst: float | None
    mean_latency: float | None
    sent_loss: float | None = Field(
        description="To the peer, by its reports. The others are from it."
    )
    sent_loss_after_repair: float | None = Field(description="It includes congestion's loss.")


class Delays(BaseModel):
    """From the heartbeats; null while there are none."""

    round_trip: float | None
    jitter: float | None = Field(description="Of what comes from the peer, as in RFC 3550.")
    sent_queue: float | None = Field(description="The queueing delay on the way to the peer.")
    received_queue: float | None


class Point(Recent, Delays):
    time: datetime
    code_in_use: str


class InOrder(BaseModel):
    """How the peer's packets left the edge that held them."""

    in_order: int
    at_deadline: int
    overflow: int
    too_late: int
    delay_us: int = Field(description="Summed over all of them.")
    longest_delay_us: int


class Titrator(BaseModel):
    rate_bps: int
    outcomes: dict[str, int] = Field(description="In frames.")
    queued: dict[str, int] = Field(description="In bytes.")


class Channel(BaseModel):
    """The channel to a peer (`sent`, `report`), and the one from it (`received`)."""

    address: str = Field(description="Its DNS name, for as long as that has no address.")
    channel: int
    shards: int = 1
    code: str
    code_in_use: str
    state: Literal[
        "protecting", "measuring", "degraded", "held", "off", "in bypass", "peer in bypass"
    ]
    causes: list[str] = Field(description="While it is degraded, the doctor's checks that say why.")
    encoding: bool = Field(description="Whether packets to the peer are being encoded.")
    protecting: bool = Field(description="The same, unless the channel is degraded.")
    path_mtu: int | None = Field(description="The longest packet that reaches the peer.")
    alive: bool
    hears_us: bool
    next_hop: str | None
    tuned_for: float | None = Field(description="The loss that `auto` chose the code for.")
    congested: bool = Field(description="Whether loss to the peer has looked like congestion.")
    sent: Sent
    received: Received
    report: Report | None
    recent: Recent
    delays: Delays
    last_heard: float | None = Field(description="Seconds ago; null if this helper never has.")
    ordering: bool = Field(description="Whether packets from the peer are being kept in order.")
    in_order: InOrder | None = None
    rate_control: dict[str, int] | None = None
    parcels: dict[str, int] | None = Field(None, description="Of aggregation and multicast.")


class Part(BaseModel):
    up: bool


class HelperPart(Part):
    workers: list[int] = Field([], description="The originals that each has coded or received.")


class RackHelper(BaseModel):
    state: Literal["up", "drained", "down"]
    address: str
    port: int | None = Field(description="The switch's.")
    speaks: bool = Field(description="Whether it sends the edge's heartbeats and answers ARP.")
    shards: dict[str, list[int]] = Field(description="By peer.")
    packets_a_second: float | None = Field(description="Only the leader knows.")


class Rack(BaseModel):
    """A controller that stands by knows only this of the edge."""

    controller: str
    leads: bool
    leader: str | None
    controllers: list[str] = Field(description="In the order in which they lead.")
    term: int | None
    etcd: bool = Field(description="Whether it answers this controller.")
    helpers: dict[str, RackHelper]


class Drain(BaseModel):
    on: bool


class Finding(BaseModel):
    check: str
    peer: str | None
    found: str
    cure: str
    degrades: bool = Field(description="The channel to that peer, or else all channels.")


class Status(BaseModel):
    site: str
    target: str
    version: int
    mode: Literal["protect", "observe"]
    bypass: bool
    ready: bool
    problems: list[str]
    findings: list[Finding] = Field(description="The doctor's, which `problems` has too.")
    helper: HelperPart
    switch: Part
    unprotected: dict[str, int]
    dropped: dict[str, int]
    titrator: Titrator | None = None
    split: dict[str, int] | None = Field(None, description="Connections.")
    cache: dict[str, int] | None = None
    rack: Rack | None = None
    peers: dict[str, Channel]


class Event(BaseModel):
    id: int
    time: datetime
    kind: str
    peer: str | None
    message: str
    by: str | None = Field(None, description="Who made the change that it tells of.")


class History(BaseModel):
    """The last hour, or the time since the controller started."""

    peers: dict[str, list[Point]] = Field(description="Ten seconds apart, and last the present.")
    marks: list[Event] = Field(description="Its changes of code, and its problems.")


class Refusal(BaseModel):
    detail: str
