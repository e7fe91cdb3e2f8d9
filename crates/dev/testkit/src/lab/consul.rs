//! A real Consul agent that serves HTTPS and gRPC with a certificate from a folder.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Daemon, Port};

pub struct Consul {
    pub https: Port,
    pub grpc: Port,
    daemon: Daemon,
    _ports: [Port; 2],
}

impl Consul {
    /// `tls` holds `cert.pem`, `key.pem` and `ca.pem`.
    pub fn start(tls: &Path) -> Self {
        let [https, grpc, server, lan] = [(); 4].map(|()| Port::claim());
        let config = json!({
            "disable_update_check": true, "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1",
            "pid_file": "consul.pid",
            "ca_file": tls.join("ca.pem"),
            "cert_file": tls.join("cert.pem"),
            "key_file": tls.join("key.pem"),
            "verify_incoming_https": true,
            "ports": {
                "https": https.number(), "grpc": grpc.number(), "server": server.number(),
                "serf_lan": lan.number(), "serf_wan": -1, "http": -1, "dns": -1,
            },
        });
        // Its gossip needs the UDP port too.
        let lan = lan.with_udp();
        let files = [("consul.json", &*config.to_string())];
        let mut daemon =
            Daemon::start("consul", &files, &["agent", "-dev", "-config-file=consul.json"]);
        // Until it says so, a SIGHUP may end it.
        let log = daemon.path("log");
        daemon.wait_until(|| {
            std::fs::read_to_string(&log).is_ok_and(|log| log.contains("Synced node info"))
        });
        Self { https, grpc, daemon, _ports: [server, lan] }
    }

    pub fn pid_file(&self) -> PathBuf {
        self.daemon.path("consul.pid")
    }
}
