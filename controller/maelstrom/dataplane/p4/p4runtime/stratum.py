"""A Tofino pipeline in the form that Stratum takes: its BfPipelineConfig message."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from maelstrom.dataplane.p4.compiler import Pipeline
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Switch
from maelstrom.model.targets import PORTS_A_PIPE

_Field = descriptor_pb2.FieldDescriptorProto


def _message_class() -> Any:
    """Stratum publishes no Python package. Only the fields' numbers and types matter."""
    file = descriptor_pb2.FileDescriptorProto(name="bf.proto", syntax="proto3")
    profile = file.message_type.add(name="Profile").field
    profile.add(name="profile_name", number=1, type=_Field.TYPE_STRING)
    profile.add(name="context", number=2, type=_Field.TYPE_BYTES)
    profile.add(name="binary", number=3, type=_Field.TYPE_BYTES)
    profile.add(name="pipe_scope", number=4, type=_Field.TYPE_UINT32, label=_Field.LABEL_REPEATED)
    config = file.message_type.add(name="Config").field
    config.add(name="p4_name", number=1, type=_Field.TYPE_STRING)
    config.add(name="bfruntime_info", number=2, type=_Field.TYPE_BYTES)
    config.add(name="profiles", number=3, type_name="Profile", label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Config"))


BfPipelineConfig = _message_class()


def device_config(pipeline: Pipeline, switch: Switch) -> bytes:
    """The loopback ports' pipe gets the coder's program, and every other pipe the front's."""
    coder = switch.loopbacks[0] // PORTS_A_PIPE
    scopes = {"front": [pipe for pipe in range(switch.pipes) if pipe != coder], "coder": [coder]}
    folder = pipeline.program.parent
    config = BfPipelineConfig(p4_name="maelstrom", bfruntime_info=pipeline.program.read_bytes())
    for name, scope in scopes.items():
        binaries = sorted((folder / name).glob("tofino*.bin"))
        context = folder / name / "context.json"
        if not binaries or not context.is_file():
            raise MaelstromError(f"{folder / name} lacks its binary or context: run `make tofino`")
        config.profiles.add(
            profile_name=name,
            context=context.read_bytes(),
            binary=binaries[0].read_bytes(),
            pipe_scope=scope,
        )
    return bytes(config.SerializeToString())
