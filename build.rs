//! Has the linker put the code of a cache hit side by side.
//!
//! Scattered among TLS, HTTP and the commands, it makes the kernel map nearly the whole program at
//! every start, which costs more than the hit's own work. A stale `hit.ld` only loses speed.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=hit.ld");
    let is = |name, value| var(name).is_ok_and(|own| own == value);
    // Not every linker reads scripts: mold, gold and zig do not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_usual_linker = var("RUSTC_LINKER").is_err() && !flags.contains("link");
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && has_usual_linker {
        let root = var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
        println!("cargo::rustc-link-arg=-T{root}/hit.ld");
    }
}
