//! The service's calls: who may make each, and when.
#![expect(deprecated, reason = "clients may still give a role as a number")]

use super::arbitration::{Arbitration, Outbox};
use super::batch;
use super::common::proto::get_forwarding_pipeline_config_request::ResponseType;
use super::common::proto::set_forwarding_pipeline_config_request::Action;
use super::common::proto::{self, p4_runtime_server::P4Runtime, stream_error::Details};
use super::common::proto::{stream_message_request::Update, stream_message_response};
use super::common::{Result, refuse};
use super::program::Program;
use maelstrom_swx::{CPU_PORT, Handle, MAX_FRAME};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

const API_VERSION: &str = "1.4.1";
/// Keeps a response well under gRPC's usual limit of 4 MB.
const ENTITIES_PER_RESPONSE: usize = 1000;
const OUTBOX_MESSAGES: usize = 256;

#[derive(Default)]
struct State {
    arbitration: Arbitration,
    program: Option<Program>,
    streams_opened: u64,
}

#[derive(Clone)]
pub struct Server {
    device_id: u64,
    switch: Handle,
    state: Arc<Mutex<State>>,
}

impl State {
    fn program(&mut self) -> Result<&mut Program> {
        match &mut self.program {
            Some(program) => Ok(program),
            // Clients look for these words, which are those of the reference server.
            None => refuse!(FailedPrecondition, "No forwarding pipeline config set"),
        }
    }
}

impl Server {
    pub fn new(device_id: u64, switch: Handle) -> Self {
        Self { device_id, switch, state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn address(&self, device_id: u64, role: &str, role_id: u64) -> Result<MutexGuard<'_, State>> {
        if device_id != self.device_id {
            refuse!(NotFound, "this switch is device {}", self.device_id);
        }
        if !role.is_empty() || role_id != 0 {
            refuse!(Unimplemented, "this switch has only the default role");
        }
        Ok(self.state())
    }

    /// An error ends the stream.
    async fn converse(
        &self,
        stream: u64,
        mut inbox: Streaming<proto::StreamMessageRequest>,
        outbox: &Outbox,
    ) -> Result<()> {
        while let Some(message) = inbox.message().await? {
            let (status, details) = match message.update {
                Some(Update::Arbitration(bid)) => {
                    self.arbitrate(stream, bid, outbox)?;
                    continue;
                }
                Some(Update::Packet(packet)) => match self.packet_out(stream, &packet) {
                    Ok(()) => continue,
                    Err(status) => {
                        let packet_out = Some(packet);
                        let details = Details::PacketOut(proto::PacketOutError { packet_out });
                        (status, Some(details))
                    }
                },
                Some(Update::DigestAck(ack)) => (
                    Status::unimplemented("this switch has no digests"),
                    Some(Details::DigestListAck(proto::DigestListAckError {
                        digest_list_ack: Some(ack),
                    })),
                ),
                Some(Update::Other(other)) => (
                    Status::unimplemented("this switch has no messages of its own"),
                    Some(Details::Other(proto::StreamOtherError { other: Some(other) })),
                ),
                None => (Status::invalid_argument("the message is empty"), None),
            };
            let update = Some(stream_message_response::Update::Error(proto::StreamError {
                canonical_code: status.code().into(),
                message: status.message().into(),
                details,
                ..Default::default()
            }));
            // Stream errors are advisory, so a client that does not read them may miss some.
            let _ = outbox.try_send(Ok(proto::StreamMessageResponse { update }));
        }
        Ok(())
    }

    fn arbitrate(
        &self,
        stream: u64,
        bid: proto::MasterArbitrationUpdate,
        outbox: &Outbox,
    ) -> Result<()> {
        let role = bid.role.unwrap_or_default();
        let addressed = self.address(bid.device_id, &role.name, role.id).map(drop);
        let arbitration = &mut self.state().arbitration;
        if addressed.is_err() && arbitration.knows(stream) {
            refuse!(FailedPrecondition, "a stream keeps its device and its role");
        }
        addressed?;
        if role.config.is_some() {
            refuse!(Unimplemented, "the default role cannot be narrowed");
        }
        arbitration.bid(self.device_id, stream, bid.election_id, outbox.clone())
    }

    fn packet_out(&self, stream: u64, packet: &proto::PacketOut) -> Result<()> {
        let mut state = self.state();
        if state.arbitration.primary() != Some(stream) {
            refuse!(PermissionDenied, "only the primary may send packets");
        }
        state.program()?;
        if !packet.metadata.is_empty() || packet.payload.len() > MAX_FRAME {
            refuse!(InvalidArgument, "a packet has no metadata, and at most {MAX_FRAME} bytes");
        }
        let frame = packet.payload.clone();
        (self.switch).call(move |switch| switch.fabric.arrive(CPU_PORT, &frame));
        Ok(())
    }
}

#[tonic::async_trait]
impl P4Runtime for Server {
    type ReadStream = tokio_stream::Iter<std::vec::IntoIter<Result<proto::ReadResponse>>>;
    type StreamChannelStream = ReceiverStream<Result<proto::StreamMessageResponse>>;

    async fn write(
        &self,
        request: Request<proto::WriteRequest>,
    ) -> Result<Response<proto::WriteResponse>> {
        let request = request.into_inner();
        let mut state = self.address(request.device_id, &request.role, request.role_id)?;
        state.arbitration.require_primary(request.election_id)?;
        let program = state.program()?;
        if request.atomicity != i32::from(proto::write_request::Atomicity::ContinueOnError) {
            refuse!(Unimplemented, "this switch has no atomic batches");
        }
        batch::collect(program.write(&self.switch, &request.updates))?;
        Ok(Response::new(proto::WriteResponse {}))
    }

    async fn read(
        &self,
        request: Request<proto::ReadRequest>,
    ) -> Result<Response<Self::ReadStream>> {
        let request = request.into_inner();
        let mut state = self.address(request.device_id, &request.role, 0)?;
        let program = state.program()?;
        let results = (request.entities.iter()).map(|filter| program.read(&self.switch, filter));
        let found = batch::collect(results.collect())?.concat();
        let responses = found
            .chunks(ENTITIES_PER_RESPONSE)
            .map(|chunk| Ok(proto::ReadResponse { entities: chunk.to_vec() }));
        Ok(Response::new(tokio_stream::iter(Vec::from_iter(responses))))
    }

    async fn set_forwarding_pipeline_config(
        &self,
        request: Request<proto::SetForwardingPipelineConfigRequest>,
    ) -> Result<Response<proto::SetForwardingPipelineConfigResponse>> {
        let request = request.into_inner();
        let mut state = self.address(request.device_id, &request.role, request.role_id)?;
        state.arbitration.require_primary(request.election_id)?;
        let commit = match request.action() {
            Action::Verify => false,
            Action::VerifyAndCommit => true,
            Action::Unspecified => refuse!(InvalidArgument, "the request has no action"),
            _ => refuse!(Unimplemented, "use VERIFY or VERIFY_AND_COMMIT"),
        };
        let (program, pipeline) = Program::build(request.config.unwrap_or_default())
            .map_err(|error| Status::invalid_argument(format!("{error:#}")))?;
        if commit {
            // The old pipeline comes back, so that freeing it holds up no frames.
            self.switch.call(|switch| switch.fabric.load(pipeline));
            state.program = Some(program);
        }
        Ok(Response::new(Default::default()))
    }

    async fn get_forwarding_pipeline_config(
        &self,
        request: Request<proto::GetForwardingPipelineConfigRequest>,
    ) -> Result<Response<proto::GetForwardingPipelineConfigResponse>> {
        let request = request.into_inner();
        let state = self.address(request.device_id, "", 0)?;
        let wanted = |part| [ResponseType::All, part].contains(&request.response_type());
        let config = state.program.as_ref().map(|Program { config, .. }| {
            let mut part =
                proto::ForwardingPipelineConfig { cookie: config.cookie, ..Default::default() };
            if wanted(ResponseType::P4infoAndCookie) {
                part.p4info.clone_from(&config.p4info);
            }
            if wanted(ResponseType::DeviceConfigAndCookie) {
                part.p4_device_config.clone_from(&config.p4_device_config);
            }
            part
        });
        let response = proto::GetForwardingPipelineConfigResponse { config };
        Ok(Response::new(response))
    }

    async fn stream_channel(
        &self,
        request: Request<Streaming<proto::StreamMessageRequest>>,
    ) -> Result<Response<Self::StreamChannelStream>> {
        let (outbox, responses) = mpsc::channel(OUTBOX_MESSAGES);
        let stream = {
            let mut state = self.state();
            state.streams_opened += 1;
            state.streams_opened
        };
        let server = self.clone();
        tokio::spawn(async move {
            let result = server.converse(stream, request.into_inner(), &outbox).await;
            server.state().arbitration.leave(server.device_id, stream);
            if let Err(status) = result {
                let _ = outbox.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(responses)))
    }

    async fn capabilities(
        &self,
        _: Request<proto::CapabilitiesRequest>,
    ) -> Result<Response<proto::CapabilitiesResponse>> {
        Ok(Response::new(proto::CapabilitiesResponse {
            p4runtime_api_version: API_VERSION.into(),
            ..Default::default()
        }))
    }
}
