"""A connection to bf_switchd, and its calls."""

import asyncio
import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from maelstrom.dataplane.p4.bfrt import messages
from maelstrom.dataplane.p4.bfrt.schema import Row, Table
from maelstrom.model.errors import MaelstromError, NotFound, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.site import Switch

# Seconds for an answer, for the loading of a pipeline, and for the switch to see us go.
PATIENCE, _LOADING, _PARTING = 20.0, 300.0, 1.0
ALL_PIPES = 0xFFFF
# Where the switch keeps a pipeline that it is given.
_FOLDER = "/run/maelstrom-pipeline"
_Code = grpc.StatusCode
# A pipeline comes in one message, and a refusal has a status for each row in its metadata.
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_metadata_size", 1 << 26),
    ("grpc.absolute_max_metadata_size", 1 << 26),
    # Or a new channel would inherit the wait of an earlier one's failed attempt.
    ("grpc.use_local_subchannel_pool", 1),
]


class Session:
    """It serves once. It binds to no program, which would lock the owner's own tools out."""

    def __init__(self, settings: Switch) -> None:
        self._settings, self._pb = settings, messages.load()
        # The switch may still hold an earlier one's id.
        self.id = random.randrange(1 << 16, 1 << 31)
        # The program that calls name. Each has the driver's own tables too.
        self.program = ""
        self._channel: Any = None
        self._stream: Any = None
        self._follower: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._follower and not self._follower.done())

    def _failure(self, error: Any) -> MaelstromError:
        code, cause, address = error.code(), error.details(), self._settings.address
        if code in (_Code.UNAVAILABLE, _Code.DEADLINE_EXCEEDED, _Code.CANCELLED):
            tls = ", or one side refuses the other's certificate" if self._settings.tls else ""
            return Unreachable(f"the switch does not answer at {address}{tls}")
        if code == _Code.UNIMPLEMENTED:
            return MaelstromError(
                f"the switch at {address} does not speak BF Runtime: give the address of "
                "bf_switchd, or write `protocol: p4runtime`"
            )
        details = dict(iter(error.trailing_metadata() or ())).get("grpc-status-details-bin", b"")
        each_row = self._pb.Status.FromString(details).details
        errors = (self._pb.Error.FromString(each.value) for each in each_row)
        if first := next((each for each in errors if each.canonical_code), None):
            code = next((c for c in _Code if c.value[0] == first.canonical_code), code)
            cause = first.message
        kind = NotFound if first and code == _Code.NOT_FOUND else MaelstromError
        return kind(f"the switch at {address} refused: {code.name}: {cause}")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        silence = Unreachable(f"the switch does not answer at {self._settings.address}")
        if not self._channel:
            raise silence
        try:
            yield
        except grpc.RpcError as error:
            raise self._failure(error) from None
        except TimeoutError:
            raise silence from None

    def _method(self, kind: str, name: str, answer: Any) -> Any:
        path = f"/{messages.SERVICE}/{name}"
        return getattr(self._channel, kind)(
            path, lambda m: m.SerializeToString(), answer.FromString
        )

    async def _call(self, name: str, timeout: float = PATIENCE, **fields: Any) -> Any:
        request = getattr(self._pb, f"{name}Request")(client_id=self.id, **fields)
        with self._talking():
            method = self._method("unary_unary", name, getattr(self._pb, f"{name}Response"))
            return await method(request, timeout=timeout)

    async def _subscribe(self, client_id: int) -> Any:
        """Returns the stream, or None if another client has that id."""
        hello = {"client_id": client_id, "subscribe": {"device_id": self._settings.device_id}}
        with self._talking():
            stream = self._method(
                "stream_stream", "StreamChannel", self._pb.StreamMessageResponse
            )()
            try:
                async with asyncio.timeout(PATIENCE):
                    # If the call has already failed, the read says why.
                    with contextlib.suppress(asyncio.InvalidStateError, grpc.RpcError):
                        await stream.write(self._pb.StreamMessageRequest(**hello))
                    await stream.read()
            except grpc.RpcError as error:
                if error.code() == _Code.INVALID_ARGUMENT:
                    return None
                # A write that meets the call's end hides the cause. A plain call shows it.
                if error.code() == _Code.INTERNAL:
                    await self.pipelines()
                raise
        return stream

    async def open(self) -> None:
        address = self._settings.address
        if tls := self._settings.tls:
            ca, key, cert = (file and file.read_bytes() for file in (tls.ca, tls.key, tls.cert))
            keys = grpc.ssl_channel_credentials(ca, key, cert)
            self._channel = grpc.aio.secure_channel(address, keys, _OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(address, _OPTIONS)
        if not (stream := await self._subscribe(self.id)):
            raise MaelstromError(f"the switch at {address} refused the client id {self.id}")
        self._stream, self._follower = stream, asyncio.create_task(_drain(stream))

    async def has_client(self, client_id: int) -> bool:
        if stream := await self._subscribe(client_id):
            await _part(stream, asyncio.create_task(_drain(stream)))
        return stream is None

    async def pipelines(self) -> Any:
        return await self._call("GetForwardingPipelineConfig", device_id=self._settings.device_id)

    async def load(self, config: Json) -> None:
        await self._call(
            "SetForwardingPipelineConfig",
            _LOADING,
            device_id=self._settings.device_id,
            action="VERIFY_AND_WARM_INIT_BEGIN_AND_END",
            dev_init_mode="FAST_RECONFIG",
            base_path=_FOLDER,
            config=[config],
        )
        self.program = config["p4_name"]

    def _aim(self, pipe: int) -> Json:
        everywhere = {"pipe_id": pipe, "direction": 0xFF, "prsr_id": 0xFF}
        return {
            "target": {"device_id": self._settings.device_id, **everywhere},
            "p4_name": self.program,
        }

    async def write(self, change: str, rows: Iterable[Row], pipe: int = ALL_PIPES) -> None:
        entities = ({"table_entry": row.table.encode(row)} for row in rows)
        if updates := [{"type": change, "entity": entity} for entity in entities]:
            await self._call("Write", updates=updates, **self._aim(pipe))

    async def sync(self, counters: Iterable[Table]) -> None:
        """Has the driver fetch them from the chip."""
        operations = ({"table_id": each.id, "table_operations_type": "Sync"} for each in counters)
        updates = [{"type": "INSERT", "entity": {"table_operation": each}} for each in operations]
        await self._call("Write", updates=updates, **self._aim(ALL_PIPES))

    async def read(self, wanted: Iterable[Row], pipe: int = ALL_PIPES) -> list[Row]:
        """A row without a key stands for its whole table. One that is missing raises NotFound."""
        tables, entities = {}, []
        for row in wanted:
            tables[row.table.id] = row.table
            entities.append({"table_entry": row.table.encode(row)})
        if not entities:
            return []
        request = self._pb.ReadRequest(client_id=self.id, entities=entities, **self._aim(pipe))
        with self._talking():
            call = self._method("unary_stream", "Read", self._pb.ReadResponse)
            replies = [reply async for reply in call(request, timeout=PATIENCE)]
        found = (entity.table_entry for reply in replies for entity in reply.entities)
        return [
            table.decode(entry)
            for entry in found
            if not ((table := tables[entry.table_id]).keys.by_id and entry.is_default_entry)
        ]

    async def close(self) -> None:
        channel, follower, self._channel, self._follower = self._channel, self._follower, None, None
        try:
            if follower:
                await _part(self._stream, follower)
        finally:
            if channel:
                await channel.close()


async def _drain(stream: Any) -> None:
    with contextlib.suppress(grpc.RpcError):
        while await stream.read() is not grpc.aio.EOF:
            pass


async def _part(stream: Any, follower: asyncio.Task[None]) -> None:
    """Returns once the switch has let go of the client's id, so that a successor finds it free."""
    try:
        with contextlib.suppress(TimeoutError, grpc.RpcError, asyncio.InvalidStateError):
            async with asyncio.timeout(_PARTING):
                await stream.done_writing()
                await asyncio.wait([follower])
    finally:
        follower.cancel()
