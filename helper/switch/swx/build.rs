//! Finds DPDK, and compiles the glue against its headers.

use std::{error::Error, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/glue.c");
    let dpdk = pkg_config::Config::new()
        .atleast_version("22.11")
        .cargo_metadata(false)
        .probe("libdpdk")?;
    // The crate keeps only the include paths, and DPDK's headers also need `-march` and `-include`.
    let flags = Command::new("pkg-config").args(["--cflags", "libdpdk"]).output()?;
    let mut glue = cc::Build::new();
    for flag in String::from_utf8(flags.stdout)?.split_whitespace() {
        glue.flag(flag);
    }
    glue.define("ALLOW_EXPERIMENTAL_API", None).file("src/glue.c").try_compile("glue")?;

    for folder in dpdk.link_paths {
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    for library in ["pipeline", "table", "ethdev", "mbuf", "mempool", "eal"] {
        println!("cargo::rustc-link-lib=rte_{library}");
    }
    Ok(())
}
