//! Writes `hit.ld` from a profile of each hit. `scripts/bench layout` runs this.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use freshcred_testkit::lab;
use serde_json::json;

use crate::hit::{LINES, config, warm};
use crate::timing::{Verdicts, note};

const HEAD: &str = "\
/* The functions that a cache hit runs, for build.rs. `scripts/bench layout` writes this file. */
SECTIONS { .text.hit : {
*crt1.o(.text) *crtbegin*.o(.text) *sha256*.o(.text) *cpu_intel.o(.text*)
*(
";

pub(crate) fn run(programs: &Path, _: &mut Verdicts) {
    let (vault, cluster) = lab::cluster().expect("the lab's programs are on PATH");
    let role = vault.approle(json!({}));
    let sandbox = warm(programs, &role, &config(&role, &cluster.existing_account_creds(), 20));
    let mut patterns = BTreeSet::new();
    // The witness waits beside every `exec`, so the less of the program it maps the better.
    for line in LINES.into_iter().chain(["freshcred --signal-witness"]) {
        let options = "--demangle=no --compress-strings=no --separate-recs=1";
        let command = format!("valgrind --tool=callgrind --callgrind-out-file=profile {options}");
        sandbox.cmd(&format!("{command} {line}")).run().success();
        let profile = fs::read_to_string(sandbox.path("profile")).expect("a profile");
        let field = |name| profile.lines().filter_map(move |line: &str| line.strip_prefix(name));
        patterns.extend(field("fn=").filter_map(pattern).map(str::to_owned));
        let total = field("totals: ").next().and_then(|count| count.parse::<f64>().ok());
        note(line, total.expect("a total") / 1e6, " million instructions");
    }
    assert!(patterns.len() > 100, "the programs have no symbols");
    let lines: String =
        patterns.iter().map(|name| format!(".text.{name}* .text.unlikely.{name}*\n")).collect();
    fs::write("hit.ld", format!("{HEAD}{lines})\n}} }} INSERT BEFORE .text;\n"))
        .expect("a checkout");
}

/// A Rust symbol without its hash, which changes with every dependency.
fn pattern(symbol: &str) -> Option<&str> {
    match symbol.rsplit_once("17h") {
        Some((path, _)) if symbol.starts_with("_ZN") => Some(&symbol[..path.len() + 3]),
        _ => (symbol.starts_with("_R") || symbol == "main").then_some(symbol),
    }
}
