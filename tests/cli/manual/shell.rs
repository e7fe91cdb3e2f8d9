//! Running a block of commands as a reader would.

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Cmd, Sandbox};

pub(super) trait Shell {
    /// The commands of a block, which stop at the first that fails.
    fn typed(&self, block: &str) -> Cmd;

    /// Puts real programs on the sandbox's PATH, so that a block can name them.
    fn install(&self, programs: &[&str]);

    /// Makes the returned server the proxy for every host but this one. It refuses all requests.
    #[must_use]
    fn refuse_other_hosts(&mut self) -> Server;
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

    fn refuse_other_hosts(&mut self) -> Server {
        let proxy = Server::http(|_| Response::empty(403));
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            self.set_env(name, proxy.url());
        }
        for name in ["NO_PROXY", "no_proxy"] {
            self.set_env(name, "127.0.0.1,localhost");
        }
        proxy
    }
}
