//! Bad input is named, and OUT is left as it was.

use std::fs;

use crate::files::*;

fn assert_refused(folder: &Folder, arguments: &[&str], cause: &str) {
    let listing = || fs::read_dir(&folder.0).unwrap().count();
    let before = listing();
    let result = folder.run(arguments);
    let message = String::from_utf8(result.stderr).unwrap();
    assert!(matches!(result.status.code(), Some(1 | 2)), "{message}");
    assert!(message.contains(cause), "{cause:?} is not in {message:?}");
    assert_eq!(listing(), before, "a file was left behind");
}

fn assert_bad_input(input: &[u8], cause: &str) {
    let folder = Folder::with(input);
    assert_refused(&folder, &["protect", "in", "out"], cause);
    fs::write(folder.0.join("out"), "precious").unwrap();
    assert_refused(&folder, &["recover", "in", "out"], cause);
    assert_eq!(folder.read("out"), b"precious");
}

#[test]
fn a_cut_off_file() {
    let packets = traffic(ETHERNET, 3);
    for file in [pcap(&packets), BIG.section(&[(ETHERNET, 6)], &packets)] {
        assert_bad_input(&file[..10], "cut off (truncated) before its first");
        for short in [1, 300, 605] {
            let cause = "cut off (truncated) after frame 2";
            assert_bad_input(&file[..file.len() - short], cause);
        }
    }
    let folder = Folder::with(&pcap(&packets));
    folder.run(&["protect", "in", "out.gz", "--code", "off"]);
    assert_bad_input(&folder.read("out.gz")[..1000], "cut off");
}

#[test]
fn a_snap_length() {
    let mut packets = traffic(ETHERNET, 1);
    packets[0].data.truncate(96);
    let mut file = pcap(&packets);
    file[36..40].copy_from_slice(&1514u32.to_le_bytes());
    assert_bad_input(&file, "96 of its 1514 bytes by a snap length");
}

#[test]
fn an_unknown_link_type() {
    let packets = traffic(ETHERNET, 1);
    assert_bad_input(&LITTLE.pcap(false, 105, &packets), "link type 105");
    assert_bad_input(&LITTLE.section(&[(9999, 6)], &packets), "link type 9999");
}

#[test]
fn not_a_capture() {
    for file in [&b""[..], b"hi", b"These are not the packets that you want."] {
        assert_bad_input(file, "not a capture");
    }
}

#[test]
fn damaged_structure() {
    let packets = traffic(ETHERNET, 1);
    assert_bad_input(&LITTLE.section(&[], &packets), "interface 0 is not described");
    let mut file = pcap(&packets);
    file[32..36].fill(0xff);
    assert_bad_input(&file, "claims 4294967311 bytes");
}

#[test]
fn no_damage_to_a_file_crashes_the_program() {
    let mut rng = fastrand::Rng::with_seed(1);
    let packets = &traffic(ETHERNET, 2)[1..];
    for file in [pcap(packets), LITTLE.section(&[(ETHERNET, 6)], packets)] {
        let (file, _) = run("protect", &file, &[]);
        for round in 0..150 {
            let mut file = file.clone();
            for _ in 0..2 {
                file[rng.usize(..300)] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            }
            let result = Folder::with(&file).run(&[["protect", "recover"][round % 2], "in", "out"]);
            assert!(matches!(result.status.code(), Some(0 | 1)), "{result:?}");
        }
    }
}

#[test]
fn bad_arguments() {
    let input = pcap(&traffic(ETHERNET, 3));
    let folder = Folder::with(&input);
    std::os::unix::fs::symlink("in", folder.0.join("link")).unwrap();
    for (arguments, cause) in [
        (&["protect", "in", "./in"][..], "the same file"),
        (&["recover", "in", "link"], "the same file"),
        (&["recover", "absent", "out"], "cannot read absent"),
        (&["recover", ".", "out"], "cannot read ."),
        (&["protect", "in", "absent/out"], "cannot write absent/out"),
        (&["protect", "in", "out", "--code", "xor:1:1"], "R must be"),
        (&["protect", "in", "out", "--code", "slide:5ms:1%:8"], "10ms to 1000ms"),
        (&["protect", "in", "out", "--code", "count"], "repairs nothing"),
        (&["protect", "in", "out", "--wan-mtu", "576"], "1280"),
    ] {
        assert_refused(&folder, arguments, cause);
    }
    assert!(folder.read("in") == input);
}

#[test]
fn a_file_is_not_protected_twice() {
    let (protected, _) = run("protect", &pcap(&traffic(ETHERNET, 3)), &[]);
    let folder = Folder::with(&protected);
    assert_refused(&folder, &["protect", "in", "out"], "already protected");
}
