//! Shell scripts in a sandbox.

use std::fs;
use std::path::PathBuf;

use crate::{Cmd, Sandbox};

impl Sandbox {
    /// `sh -c script`. Further arguments become `$1` and so on.
    pub fn sh(&self, script: &str) -> Cmd {
        self.cmd("sh -c").arg(script).arg("sh")
    }

    /// Puts a shell script on PATH. Its body sees the number of the current run in `$RUN`.
    pub fn script(&self, name: &str, body: &str) -> Script {
        let path = self.root().join("bin").join(name);
        let runs = path.with_added_extension("runs");
        let text =
            format!("#!/bin/sh\necho >>'{0}'\nRUN=$(($(wc -l <'{0}')))\n{body}\n", runs.display());
        // A child writes the file. Had this process opened it, a fork on another thread could
        // still hold it open for writing when it is run, which fails with ETXTBSY.
        self.sh(r#"cat >"$1" && chmod 755 "$1""#).arg(&path).stdin(text).run().success();
        Script { path, runs }
    }
}

/// A script in a sandbox, which counts its runs.
pub struct Script {
    pub path: PathBuf,
    runs: PathBuf,
}

impl Script {
    pub fn runs(&self) -> usize {
        fs::read(&self.runs).map_or(0, |marks| marks.len())
    }
}
