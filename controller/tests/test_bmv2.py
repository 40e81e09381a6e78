"""BMv2 listens on its Thrift port a moment before it has the service that sets queues."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TTransport import TFileObjectTransport

from maelstrom import bmv2
from maelstrom.model.errors import MaelstromError


@pytest.fixture
def answer(monkeypatch):
    """Answers one call with each of the message types; the future has the methods called."""

    def serve(kinds):
        called = []
        for kind in kinds:
            with server.accept()[0] as connection, connection.makefile("rwb") as stream:
                protocol = TBinaryProtocol(TFileObjectTransport(stream))
                called.append(protocol.readMessageBegin()[0])
                protocol.skip(TType.STRUCT)
                protocol.writeMessageBegin(called[-1], kind, 0)
        return called

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        server.settimeout(10)
        monkeypatch.setattr(bmv2, "THRIFT_PORT", server.getsockname()[1])
        yield lambda *kinds: pool.submit(serve, kinds)


def test_tuning_waits_for_the_service(answer):
    called = answer(TMessageType.EXCEPTION, TMessageType.EXCEPTION, TMessageType.REPLY)
    bmv2.tune_queues()
    assert called.result() == ["simple_switch:set_all_egress_queue_depths"] * 3


def test_a_refusal_that_lasts_is_named(answer):
    answer(TMessageType.EXCEPTION)
    with pytest.raises(MaelstromError, match="refused set_all_egress_queue_depths"):
        bmv2.tune_queues(patience=0)
