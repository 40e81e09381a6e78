"""The stand-in's gRPC service."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc import StatusCode as Code

from maelstrom.dataplane.p4.bfrt import messages
from rig.switchd import files
from rig.switchd.tables import Refusal, need

NO_PROGRAM = "$SHARED"


class Server:
    def __init__(self, device, address):
        self.device, self.pb = device, messages.load()
        self.clients = set()
        # How often it was given a pipeline, and asked for it.
        self.loads = self.downloads = 0
        self._lock = threading.Lock()
        methods = {
            "Write": (grpc.unary_unary_rpc_method_handler, self._write),
            "Read": (grpc.unary_stream_rpc_method_handler, self._read),
            "SetForwardingPipelineConfig": (grpc.unary_unary_rpc_method_handler, self._set),
            "GetForwardingPipelineConfig": (grpc.unary_unary_rpc_method_handler, self._get),
            "StreamChannel": (grpc.stream_stream_rpc_method_handler, self._stream),
        }
        handlers = {
            name: kind(
                method,
                getattr(self.pb, f"{name}Request", self.pb.StreamMessageRequest).FromString,
                lambda message: message.SerializeToString(),
            )
            for name, (kind, method) in methods.items()
        }
        options = [("grpc.max_receive_message_length", -1)]
        service = grpc.method_handlers_generic_handler(messages.SERVICE, handlers)
        self._server = grpc.server(ThreadPoolExecutor(12), [service], options=options)
        self.port = self._server.add_insecure_port(address)
        self._server.start()

    def close(self):
        self._server.stop(0).wait()

    @property
    def _program(self):
        return self.device.config.p4_name if self.device.config else NO_PROGRAM

    def _each(self, request, context, items, act):
        """Carries on after an error, and reports one status for each item."""
        if request.target.device_id or request.p4_name != self._program:
            context.abort(Code.NOT_FOUND, "Error getting BfRtInfo")
        errors = []
        with self._lock:
            for item in items:
                try:
                    act(item)
                    errors.append(self.pb.Error())
                except Refusal as no:
                    errors.append(self.pb.Error(canonical_code=no.code.value[0], message=str(no)))
        if any(error.canonical_code for error in errors):
            url = "type.googleapis.com/bfrt_proto.Error"
            details = [{"type_url": url, "value": error.SerializeToString()} for error in errors]
            status = self.pb.Status(code=Code.UNKNOWN.value[0], details=details)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(Code.UNKNOWN, "")

    def _write(self, request, context):
        def act(update):
            if update.entity.HasField("table_operation"):
                return self.device.sync(update.entity.table_operation)
            change = self.pb.Update.Type.Name(update.type)
            need(change in ("INSERT", "MODIFY", "DELETE"), change, Code.UNIMPLEMENTED)
            self.device.write(change, update.entity.table_entry, request.target.pipe_id)

        self._each(request, context, request.updates, act)
        return self.pb.WriteResponse()

    def _read(self, request, context):
        found, pipe = [], request.target.pipe_id
        self._each(
            request,
            context,
            request.entities,
            lambda entity: found.extend(self.device.read(entity.table_entry, pipe)),
        )
        yield self.pb.ReadResponse(entities=[{"table_entry": entry} for entry in found])

    def _set(self, request, context):
        [config] = request.config
        pipes = [pipe for profile in config.profiles for pipe in profile.pipe_scope]
        if len(set(pipes)) < len(pipes) or max(pipes) >= self.device.pipes:
            context.abort(Code.INVALID_ARGUMENT, "Invalid device config sent")
        if request.action != request.VERIFY_AND_WARM_INIT_BEGIN_AND_END:
            context.abort(Code.UNIMPLEMENTED, "the stand-in only loads in one step")
        with self._lock:
            self.device.load(config)
            self.loads += 1
        return self.pb.SetForwardingPipelineConfigResponse()

    def _get(self, request, context):
        if request.device_id:
            context.abort(Code.INVALID_ARGUMENT, f"no device {request.device_id}")
        self.downloads += 1
        fixed = json.dumps({"tables": files.fixed_tables(self.device.chip)}).encode()
        return self.pb.GetForwardingPipelineConfigResponse(
            config=[self.device.config or {"p4_name": NO_PROGRAM}],
            non_p4_config={"bfruntime_info": fixed},
        )

    def _stream(self, requests, context):
        client = next(requests).client_id
        with self._lock:
            if client in self.clients:
                context.abort(Code.INVALID_ARGUMENT, "two clients with the same client id")
            self.clients.add(client)
        try:
            yield self.pb.StreamMessageResponse(subscribe={"status": {}})
            for _ in requests:
                pass
        finally:
            self.clients.remove(client)
