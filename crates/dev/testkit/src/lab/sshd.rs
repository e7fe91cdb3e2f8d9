//! A real sshd that accepts only certificates of one CA.

use std::fs;

use super::{Daemon, Port};
use crate::Sandbox;

pub struct Sshd {
    /// The user that it runs as, who is the only one that it can let in.
    pub user: String,
    pub port: Port,
    daemon: Daemon,
}

impl Sshd {
    pub(super) fn start(ca_public_key: &str) -> Self {
        let port = Port::claim();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}
             AuthenticationMethods publickey
             AuthorizedKeysFile none
             DisableForwarding yes
             PermitUserRC no
             PidFile none
             StrictModes no\n"
        );
        let script = r#"id -un >user
            "$1" -q -t ed25519 -N '' -f host
            exec "$2" -D -e -f config -h "$PWD/host" -o "TrustedUserCAKeys $PWD/ca.pub""#;
        let files = [("config", config.as_str()), ("ca.pub", ca_public_key)];
        let mut daemon =
            Daemon::start_unprivileged("sshd", &files, script, &["ssh-keygen", "sshd"]);
        // A connection that does not log in would count against this address.
        let log = daemon.path("log");
        daemon.wait_until(|| fs::read_to_string(&log).is_ok_and(|log| log.contains("listening")));
        let user = fs::read_to_string(daemon.path("user")).expect("the user's name");
        Self { user: user.trim().to_owned(), port, daemon }
    }

    /// Whether the sandbox's private key `~/id` gets in with `certificate`. Any failure but an
    /// expired certificate fails the test.
    #[track_caller]
    pub fn accepts(&self, sandbox: &Sandbox, certificate: &str) -> bool {
        let Self { user, port, .. } = self;
        sandbox.write("id-cert.pub", certificate);
        let options = "-o BatchMode=yes -o IdentitiesOnly=yes -o LogLevel=VERBOSE \
            -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
        let line = format!("ssh -F /dev/null {options} -i id -p {port} {user}@127.0.0.1 true");
        // The exit code does not tell, since a system user's shell refuses every command.
        let outcome = sandbox.cmd(&line).run();
        let log = fs::read_to_string(self.daemon.path("log")).unwrap_or_default();
        let is_accepted = outcome.stderr.contains("Authenticated to");
        assert!(is_accepted || log.contains("Certificate invalid: expired"), "{outcome}\n{log}");
        is_accepted
    }
}
