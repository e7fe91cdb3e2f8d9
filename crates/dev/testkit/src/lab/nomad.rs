//! A real Nomad agent that runs plain processes, and gets their tokens from Vault.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{AuthMount, Daemon, Port, Vault, text};
use crate::http::Client;
use crate::{Ca, eventually, poll, programs};

pub struct Nomad<'a> {
    pub auth: AuthMount<'a>,
    client: Client,
    daemon: Daemon,
    _ports: [Port; 3],
}

impl<'a> Nomad<'a> {
    /// Tasks get tokens with a period of `period`, and Nomad notices a revocation within half of it.
    pub fn start(vault: &'a Vault, period: &str) -> Self {
        let [http, rpc, serf] = [(); 3].map(|()| Port::claim());
        let (auth, serf) = (vault.enable_auth("jwt"), serf.with_udp());
        // The options keep it from asking cloud metadata addresses, or looking for Consul.
        let config = format!(
            r#"
            disable_update_check = true
            bind_addr = "127.0.0.1"
            ports {{
              http = {http}
              rpc = {rpc}
              serf = {serf}
            }}
            consul {{
              auto_advertise = false
              server_auto_join = false
              client_auto_join = false
            }}
            client {{
              cpu_total_compute = 2000
              options = {{
                "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul"
                "driver.allowlist" = "raw_exec"
              }}
            }}
            vault {{
              enabled = true
              address = "{}"
              ca_file = "{}"
              jwt_auth_backend_path = "{}"
              default_identity {{
                aud = ["vault"]
                ttl = "1h"
              }}
            }}"#,
            vault.address,
            vault.ca_file.display(),
            auth.mount,
        );
        let mut daemon = start_agent(&config);
        let address = format!("http://127.0.0.1:{http}");
        let client = Client::new(&address, &Ca::generate().pem());
        let has = |path: &str, pointer: &str| {
            client
                .send("GET", path, &[], &Value::Null)
                .is_ok_and(|reply| reply.body.pointer(pointer).is_some())
        };
        daemon.wait_until(|| has("/.well-known/jwks.json", "/keys/0") && has("/v1/nodes", "/0"));

        let keys = json!({ "jwks_url": format!("{address}/.well-known/jwks.json"), "default_role": "lab" });
        vault.write(&auth.path("config"), keys);
        let role = json!({
            "role_type": "jwt", "bound_audiences": ["vault"], "user_claim": "nomad_job_id",
            "token_period": period,
        });
        auth.write_role("role", role);
        Self { auth, client, daemon, _ports: [http, rpc, serf] }
    }

    /// Runs a job with one task, and returns that task's folder.
    pub fn run(&self, hcl: &str) -> PathBuf {
        let job =
            self.call("POST", "/v1/jobs/parse", json!({ "JobHCL": hcl, "Canonicalize": true }));
        self.call("POST", "/v1/jobs", json!({ "Job": job }));
        let id = poll("the task runs", || {
            let allocation = self.allocation();
            (allocation["ClientStatus"] == "running").then(|| text(&allocation["ID"]))
        });
        let task = text(&job["TaskGroups"][0]["Tasks"][0]["Name"]);
        let folders = self.daemon.path("").read_dir().expect("its folder").flatten();
        let mut folders = folders.map(|entry| entry.path().join(&id).join(&task));
        folders.find(|folder| folder.is_dir()).expect("the task's folder")
    }

    /// The only one, or null.
    pub fn allocation(&self) -> Value {
        self.call("GET", "/v1/allocations", Value::Null)[0].clone()
    }

    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.client.send(method, path, &[], &body).expect("a reply from Nomad").success(path)
    }
}

/// As root, Nomad rearranges the machine's control groups and leaves mounts behind. So where the
/// system allows it, it is made to look like an ordinary user.
fn start_agent(config: &str) -> Daemon {
    const DISGUISE: &str = "--map-user=1000";
    let (files, args) = ([("nomad.hcl", config)], ["agent", "-dev", "-config=nomad.hcl"]);
    let probe = || Command::new("unshare").args([DISGUISE, "true"]).output();
    if rustix::process::geteuid().is_root() && probe().is_ok_and(|run| run.status.success()) {
        let nomad = programs::find("nomad").expect("a program that was checked for");
        let prefix = [DISGUISE, nomad.to_str().expect("a plain path")];
        return Daemon::start("unshare", &files, &[&prefix[..], &args].concat());
    }
    Daemon::start("nomad", &files, &args)
}

impl Drop for Nomad<'_> {
    /// Tasks outlive an agent that is killed. One in dev mode stops them when it is asked to end.
    fn drop(&mut self) {
        self.daemon.signal(rustix::process::Signal::INT);
        eventually("Nomad has ended", || self.daemon.has_ended());
    }
}
