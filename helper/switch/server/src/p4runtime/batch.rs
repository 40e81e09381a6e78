//! How a batch fails: with UNKNOWN, and one error for each of its items, in order.

use super::common::{Result, proto, rpc};
use prost::Message;
use tonic::{Code, Status};

/// All the errors travel in one HTTP/2 header, and clients limit its size.
const EXPLAINED: usize = 16;

pub fn collect<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let Some(first) = results.iter().find_map(|result| result.as_ref().err()) else {
        return results.into_iter().collect();
    };
    let mut explained = 0..EXPLAINED;
    let details = results.iter().map(|result| {
        let mut error = proto::Error::default();
        if let Err(status) = result {
            error.canonical_code = status.code().into();
            if explained.next().is_some() {
                error.message = status.message().into();
            }
        }
        prost_types::Any {
            type_url: "type.googleapis.com/p4.v1.Error".into(),
            value: error.encode_to_vec(),
        }
    });
    let status = rpc::Status {
        code: Code::Unknown.into(),
        message: first.message().into(),
        details: details.collect(),
    };
    let bytes = status.encode_to_vec().into();
    Err(Status::with_details(Code::Unknown, status.message, bytes))
}
