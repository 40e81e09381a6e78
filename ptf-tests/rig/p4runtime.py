"""A bare P4Runtime client, which sends what a library such as finsy would refuse to."""

import queue
import threading

import finsy
import grpc
from finsy.proto import p4r, p4r_grpc, rpc_status

from maelstrom.dataplane.p4 import compiler
from maelstrom.dataplane.p4.client import Item
from maelstrom.dataplane.p4.p4runtime import entities
from rig.edge import PATIENCE

Code = grpc.StatusCode
CODES = {code.value[0]: code for code in Code}


def config(target, cookie=1):
    pipeline = compiler.locate(target)
    return p4r.ForwardingPipelineConfig(
        p4info=finsy.P4Schema(pipeline.p4info).get_pipeline_config().p4info,
        p4_device_config=pipeline.program.read_bytes(),
        cookie={"cookie": cookie},
    )


def outcome(call, *arguments, **keywords):
    """A call's status code, or for a failed batch the list of its items' codes."""
    try:
        call(*arguments, **keywords)
    except grpc.RpcError as error:
        if error.code() != Code.UNKNOWN:
            return error.code()
        status = rpc_status.Status.FromString(
            dict(error.trailing_metadata())["grpc-status-details-bin"]
        )
        return [CODES[p4r.Error.FromString(item.value).canonical_code] for item in status.details]
    return Code.OK


class Client:
    def __init__(self, address, schema):
        self.schema = schema
        self.channel = grpc.insecure_channel(address)
        self.stub = p4r_grpc.P4RuntimeStub(self.channel)
        self.election_id = None
        self._outbox, self._inbox = queue.Queue(), queue.Queue()
        self._stream = self.stub.StreamChannel(iter(self._outbox.get, None))
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        try:
            for message in self._stream:
                self._inbox.put(message)
        except grpc.RpcError:
            pass
        self._inbox.put(self._stream.code())

    def close(self):
        """Return once the switch has ended the stream too."""
        self._outbox.put(None)
        self._reader.join(PATIENCE)
        self.channel.close()

    def send(self, **message):
        self._outbox.put(p4r.StreamMessageRequest(**message))

    def receive(self):
        """The next message, or the code with which the stream ended."""
        return self._inbox.get(timeout=PATIENCE)

    def standing(self):
        """The next message's status and the highest election id, or how the stream ended."""
        message = self.receive()
        if isinstance(message, Code):
            return message
        update = message.arbitration
        return CODES[update.status.code], update.election_id.high << 64 | update.election_id.low

    def bid(self, number, **fields):
        halves = None if number is None else divmod(number, 2**64)
        self.election_id = halves and p4r.Uint128(high=halves[0], low=halves[1])
        self.send(arbitration={"device_id": 1, "election_id": self.election_id, **fields})
        return self.standing()

    def _signed(self, fields):
        return {"device_id": 1, "election_id": self.election_id, **fields}

    def load(self, config, action="VERIFY_AND_COMMIT"):
        fields = self._signed({"action": action, "config": config})
        self.stub.SetForwardingPipelineConfig(p4r.SetForwardingPipelineConfigRequest(**fields))

    def loaded(self, part="ALL"):
        request = p4r.GetForwardingPipelineConfigRequest(device_id=1, response_type=part)
        return self.stub.GetForwardingPipelineConfig(request).config

    def encode(self, item):
        if isinstance(item, Item):
            return entities.encode(item, self.schema)
        return item if isinstance(item, p4r.Entity) else item.encode(self.schema)

    def write(self, kind, *items, **fields):
        updates = [p4r.Update(type=kind, entity=self.encode(item)) for item in items]
        self.stub.Write(p4r.WriteRequest(**self._signed({"updates": updates, **fields})))

    def read(self, *filters):
        request = p4r.ReadRequest(device_id=1, entities=map(self.encode, filters))
        return [entity for response in self.stub.Read(request) for entity in response.entities]
