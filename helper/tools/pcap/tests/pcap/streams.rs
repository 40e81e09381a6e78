//! The standard streams, and a run that is cut short.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::files::*;

fn command(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_maelstrom-pcap"));
    command.args(arguments).current_dir(&folder.0);
    command
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(&folder.0).unwrap();
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = entries.flatten().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_dash_is_the_standard_stream() {
    let input = pcap(&traffic(ETHERNET, 200));
    let folder = Folder::with(&input);
    folder.run(&["protect", "in", "in.gz", "--code", "off"]);
    let mut protect = command(&folder, &["protect", "-", "-"])
        .stdin(File::open(folder.0.join("in.gz")).unwrap())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let recovered = command(&folder, &["recover", "-", "-", "--json"])
        .stdin(protect.stdout.take().unwrap())
        .output()
        .unwrap();
    assert!(protect.wait().unwrap().success() && recovered.status.success());
    assert!(recovered.stdout == input);
    let counts: serde_json::Value = serde_json::from_slice(&recovered.stderr).unwrap();
    assert!(counts["repair_segments"].as_u64().unwrap() > 0);
    assert_eq!(names(&folder), ["in", "in.gz"]);
}

#[test]
fn a_file_is_not_appended_to_while_it_is_read() {
    let input = pcap(&traffic(ETHERNET, 3));
    let folder = Folder::with(&input);
    let same = File::options().append(true).open(folder.0.join("in"));
    let mut command = command(&folder, &["protect", "in", "-"]);
    let result = command.stdout(same.unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&result.stderr).contains("the same file"));
    assert!(folder.read("in") == input);
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let input = pcap(&traffic(ETHERNET, 3000));
    for signal in [Signal::TERM, Signal::KILL] {
        let folder = Folder::with(b"precious");
        let mut command = command(&folder, &["protect", "-", "in"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // This is more than a pipe holds, so by its end the program has begun to write.
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&input).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(names(&folder), ["in"]);
        assert_eq!(folder.read("in"), b"precious");
    }
}

#[test]
fn out_has_the_mode_of_a_new_file_or_of_the_one_that_it_replaces() {
    let folder = Folder::with(&pcap(&traffic(ETHERNET, 3)));
    let mode = |name| fs::metadata(folder.0.join(name)).unwrap().permissions();
    folder.run(&["protect", "in", "out"]);
    assert_eq!(mode("out"), mode("in"));
    fs::set_permissions(folder.0.join("out"), PermissionsExt::from_mode(0o640)).unwrap();
    assert!(folder.run(&["protect", "in", "out"]).status.success());
    assert_eq!(mode("out").mode() & 0o777, 0o640);
    assert_eq!(names(&folder), ["in", "out"]);
}
