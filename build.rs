//! Links release builds for Linux so that they start quickly. `docs/speed.md` has the figures.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=hit.ld");
    let is = |name, value| var(name).is_ok_and(|own| own == value);
    // Whoever chooses a linker or a kind of linking gets just that. Mold and gold read no scripts.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let is_chosen = var("RUSTC_LINKER").is_ok()
        || ["link", "relocation-model", "crt-static"].iter().any(|flag| flags.contains(flag));
    if is_chosen || !is("PROFILE", "release") || !is("CARGO_CFG_TARGET_OS", "linux") {
        return;
    }
    // Scattered among TLS, HTTP and the commands, a hit's code makes the kernel map nearly the
    // whole program. A stale list only loses speed.
    let root = var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
    println!("cargo::rustc-link-arg=-T{root}/hit.ld");
    // Otherwise each start applies 13,000 relocations, nearly all for code that a hit never runs.
    if is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg=-no-pie");
    }
}
