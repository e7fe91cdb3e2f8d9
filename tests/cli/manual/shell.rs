//! Running a block of commands as a reader would.

use freshcred_testkit::{Cmd, Sandbox};

pub(super) trait Shell {
    /// The commands of a block, which stop at the first that fails.
    fn typed(&self, block: &str) -> Cmd;

    /// Puts real programs on the sandbox's PATH, so that a block can name them.
    fn install(&self, programs: &[&str]);
}

impl Shell for Sandbox {
    fn typed(&self, block: &str) -> Cmd {
        self.sh(&format!("set -e\n{block}"))
    }

    fn install(&self, programs: &[&str]) {
        for name in programs {
            self.script(name, &format!("exec '{}' \"$@\"", self.program(name).display()));
        }
    }
}
