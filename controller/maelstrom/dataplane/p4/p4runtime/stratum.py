"""A Tofino pipeline in the form that Stratum takes: its P4Info and BfPipelineConfig."""

from pathlib import Path
from typing import Any

import finsy
from finsy.proto import p4i
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from maelstrom.dataplane.p4 import chip, tofino
from maelstrom.model.site import Switch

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


def device_config(image: tofino.Image, switch: Switch) -> bytes:
    profiles = image.profiles(chip.scopes(switch))
    config = BfPipelineConfig(p4_name=tofino.NAME, bfruntime_info=image.schema, profiles=profiles)
    return bytes(config.SerializeToString())


def p4info(file: Path) -> p4i.P4Info:
    """Without what is newer than Stratum, which saves it as text and could not parse that again."""
    found = p4i.P4Info()
    found.CopyFrom(finsy.P4Schema(file).p4info)
    for table in found.tables:
        table.ClearField("initial_default_action")
        table.ClearField("has_initial_entries")
    return found
