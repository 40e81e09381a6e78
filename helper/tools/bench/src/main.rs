//! Reads a case as JSON on standard input, and prints the nanoseconds a packet of each kind of work.

mod codes;
mod feeder;
mod helper;
mod isal;
mod shared;
mod times;

use anyhow::Result;
use maelstrom_sys::huge::HugePages;
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Case {
    Codes(codes::Case),
    Helper(Box<helper::Case>),
}

fn main() -> Result<()> {
    let found = match serde_json::from_reader(std::io::stdin().lock())? {
        Case::Codes(case) => codes::measure(&case)?,
        Case::Helper(case) => helper::measure(&case)?,
    };
    println!("{}", serde_json::to_string(&found)?);
    Ok(())
}
