"""Starting BMv2, and the queue settings that it takes only over Thrift.

`python -m maelstrom.bmv2` deepens the queues of the switch in the current network namespace.
"""

import logging
import shutil
import time
from collections.abc import Mapping

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.protocol.TMultiplexedProtocol import TMultiplexedProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TTransportException

from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Tls

# Thrift logs a trace for each refused connection, and raises it too.
logging.getLogger("thrift").setLevel(logging.CRITICAL)

TOOLS = ("p4c-bm2-ss", "simple_switch_grpc")
THRIFT_PORT = 9090
# The ingress thread can hand over its whole input buffer, 1024 packets, before an egress thread
# next runs. The default depth of 64 then drops originals and clones alike.
QUEUE_DEPTH = 2048


def missing_tools() -> list[str]:
    return [tool for tool in TOOLS if not shutil.which(tool)]


def switch_command(
    interfaces: Mapping[int, str], address: str = "127.0.0.1:9559", tls: Tls | None = None
) -> list[str]:
    """Thrift listens on every address, so run this inside a network namespace."""
    ports = [word for port, name in interfaces.items() for word in ("-i", f"{port}@{name}")]
    command = [
        *("simple_switch_grpc", "--no-p4", "--device-id", "1", "--log-level", "warn", *ports),
        *("--", "--grpc-server-addr", address, "--priority-queues", "2"),
    ]
    if tls:
        command += ["--grpc-server-ssl", "--grpc-server-with-client-auth"]
        for name, file in (("cert", tls.cert), ("key", tls.key), ("cacert", tls.ca)):
            command += [f"--grpc-server-{name}", str(file)]
    return command


def _call(method: str, *arguments: tuple[int, int]) -> None:
    # BMv2's own Python bindings are installed for the system's interpreter, if at all.
    socket = TSocket("127.0.0.1", THRIFT_PORT)
    socket.setTimeout(5000)
    transport = TBufferedTransport(socket)
    protocol = TMultiplexedProtocol(TBinaryProtocol(transport), "simple_switch")
    transport.open()
    try:
        protocol.writeMessageBegin(method, TMessageType.CALL, 0)
        for number, (kind, value) in enumerate(arguments, 1):
            protocol.writeFieldBegin("", kind, number)
            (protocol.writeI64 if kind == TType.I64 else protocol.writeI32)(value)
        protocol.writeFieldStop()
        transport.flush()
        if protocol.readMessageBegin()[1] != TMessageType.REPLY:
            raise MaelstromError(f"BMv2 refused {method}")
    finally:
        transport.close()


def set_queue_rate(port: int, priority: int, packets_a_second: int) -> None:
    """A rate of 0 lifts the limit."""
    _call(
        "set_egress_priority_queue_rate",
        (TType.I32, port),
        (TType.I32, priority),
        (TType.I64, packets_a_second),
    )


def tune_queues(patience: float = 20) -> None:
    """Deepen every queue, waiting for a switch that is still starting."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return _call("set_all_egress_queue_depths", (TType.I32, QUEUE_DEPTH))
        except TTransportException as error:
            if time.monotonic() > deadline:
                raise MaelstromError(
                    f"BMv2 does not answer on Thrift port {THRIFT_PORT} ({error}): "
                    "is it running in this namespace, and built with Thrift?"
                ) from None
        except MaelstromError:
            # BMv2 listens before it has the service.
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)


if __name__ == "__main__":
    tune_queues()
