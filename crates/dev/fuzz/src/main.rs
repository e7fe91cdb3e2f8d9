//! Runs the target that `FUZZ_TARGET` names under libFuzzer. See `scripts/fuzz`.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let mut targets = freshcred_fuzz::TARGETS.into_iter();
    targets.find(|(own, _)| *own == name).expect("FUZZ_TARGET names a folder of seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
