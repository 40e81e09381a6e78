"""BF Runtime's messages, from the `bfrt_grpc` package that the SDE installs.

The package is read, not imported. Older SDEs generate it for a protobuf that ours refuses, and
all bring a `google.rpc` of their own, which clashes with the one that P4Runtime has loaded.
"""

import ast
import importlib.util
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from maelstrom.model.errors import MaelstromError

SERVICE = "bfrt_proto.BfRuntime"
_MODULE = "bfruntime_pb2.py"
_Field = descriptor_pb2.FieldDescriptorProto


def _folders() -> Iterator[Path]:
    if spec := importlib.util.find_spec("bfrt_grpc"):
        yield from map(Path, spec.submodule_search_locations or ())
    if sde := os.environ.get("SDE_INSTALL"):
        yield from sorted(Path(sde).glob("lib/python*/site-packages/tofino/bfrt_grpc"))


def package() -> Path | None:
    return next((folder for folder in _folders() if (folder / _MODULE).is_file()), None)


def _descriptor(module: Path) -> bytes:
    """Every protoc has put it into the module as the longest literal."""
    nodes = ast.walk(ast.parse(module.read_bytes()))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    longest = max((value for value in values if isinstance(value, str | bytes)), key=len)
    return longest.encode("latin-1") if isinstance(longest, str) else longest


def _status() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(
        name="google/rpc/status.proto",
        package="google.rpc",
        dependency=[any_pb2.DESCRIPTOR.name],
        syntax="proto3",
    )
    fields = file.message_type.add(name="Status").field
    fields.add(name="code", number=1, type=_Field.TYPE_INT32)
    fields.add(name="message", number=2, type=_Field.TYPE_STRING)
    fields.add(
        name="details", number=3, type_name=".google.protobuf.Any", label=_Field.LABEL_REPEATED
    )
    return file


@cache
def _load(module: Path) -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(_status())
    try:
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(_descriptor(module)))
        own = pool.FindServiceByName(SERVICE).file.message_types_by_name
    except (OSError, SyntaxError, ValueError, TypeError, KeyError, DecodeError) as error:
        raise MaelstromError(f"{module} does not define BF Runtime: {error}") from None
    if "p4_name" not in own["WriteRequest"].fields_by_name:
        raise MaelstromError(f"{module} is from an SDE that is too old: its writes lack p4_name")
    kinds = {**own, "Status": pool.FindMessageTypeByName("google.rpc.Status")}
    return SimpleNamespace(**{n: message_factory.GetMessageClass(k) for n, k in kinds.items()})


def load() -> Any:
    """Has a class for each message."""
    if not (folder := package()):
        raise MaelstromError(
            "switch.protocol is bfrt, which needs the bfrt_grpc package of the switch's SDE: set "
            "SDE_INSTALL, or copy lib/python3*/site-packages/tofino/bfrt_grpc from there into "
            "this Python's site-packages. For Stratum, write `protocol: p4runtime`"
        )
    return _load(folder / _MODULE)
