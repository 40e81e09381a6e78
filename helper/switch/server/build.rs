//! Generates the P4Runtime service from its makers' definitions, as the finsy package ships them.
//! They come compiled, so the build needs no `protoc`.

use prost::Message;
use std::{env, error::Error, process::Command};

const DESCRIBE: &str = "
import sys
from finsy.proto import p4r
from google.protobuf.descriptor_pb2 import FileDescriptorSet

files = FileDescriptorSet()
def add(file):
    for dependency in file.dependencies:
        add(dependency)
    if all(known.name != file.name for known in files.file):
        file.CopyToProto(files.file.add())
add(p4r.DESCRIPTOR)
sys.stdout.buffer.write(files.SerializeToString())
";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=MAELSTROM_PYTHON");
    let python = env::var("MAELSTROM_PYTHON").unwrap_or("../../../.venv/bin/python".into());
    let advice = "run `make setup`, or set MAELSTROM_PYTHON to a Python that has finsy";
    let output = Command::new(&python)
        .args(["-c", DESCRIBE])
        .output()
        .map_err(|error| format!("cannot run {python} ({error}): {advice}"))?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("{python} cannot describe P4Runtime: {advice}").into());
    }
    tonic_prost_build::configure()
        .build_client(false)
        .include_file("p4runtime.rs")
        .compile_fds(prost_types::FileDescriptorSet::decode(&output.stdout[..])?)?;
    Ok(())
}
