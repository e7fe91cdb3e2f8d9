//! `sync --watch` and Vault Agent, each keeping a hundred certificates on disk.

use std::path::Path;
use std::thread;
use std::time::Duration;

use freshcred_testkit::lab::{self, AppRole, PkiRole};
use freshcred_testkit::{Running, Sandbox, eventually};
use serde_json::{Value, json};

use crate::timing::{Usage, Verdicts, note};

const SETS: usize = 100;
const IDLE: Duration = Duration::from_secs(30);

type Start = fn(&Sandbox, &AppRole<'_>, &PkiRole<'_>, &str) -> Running;

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let [memory, load, growth] = measure(programs, freshcred);
    verdicts.at_most("sync --watch, idle", memory, 15.0, " MiB");
    verdicts.at_most("  of a core", load, 0.1, " %");
    verdicts.at_most("  growth over 1,000 renewals", growth, 0.5, " MiB");
    let [memory, load, growth] = measure(programs, agent);
    note("Vault Agent, idle", memory, " MiB");
    note("  of a core", load, " %");
    note("  growth over 1,000 renewals", growth, " MiB");
}

fn measure(programs: &Path, start: Start) -> [f64; 3] {
    let vault = lab::private_vault().expect("the lab's programs are on PATH");
    let role = vault.approle(json!({}));

    let (sandbox, pki) = (Sandbox::new(programs), vault.pki_role());
    let idle = start(&sandbox, &role, &pki, "1h");
    eventually("all are written", || (0..SETS).all(|n| sandbox.path(format!("{n}/pem")).exists()));
    thread::sleep(Duration::from_secs(3));
    let before = Usage::of(idle.pid());
    thread::sleep(IDLE);
    let after = Usage::of(idle.pid());
    drop(idle);

    let (sandbox, pki) = (Sandbox::new(programs), vault.pki_role());
    let busy = start(&sandbox, &role, &pki, "6s");
    let memory_after = |issued| {
        for _ in (0..300).take_while(|_| pki.issued() < issued) {
            thread::sleep(Duration::from_secs(1));
        }
        assert!(pki.issued() >= issued, "renewal has stopped");
        // The least of several readings, since a renewal in progress has a thread.
        let reading = |_| {
            thread::sleep(Duration::from_millis(100));
            Usage::of(busy.pid()).memory
        };
        (0..20).map(reading).fold(f64::MAX, f64::min)
    };
    // By then the allocator and the threads' stacks have reached their size.
    let early = memory_after(SETS + 1000);
    let growth = memory_after(pki.issued() + 1000) - early;
    [after.memory, (after.cpu_seconds - before.cpu_seconds) / IDLE.as_secs_f64() * 100.0, growth]
}

fn freshcred(sandbox: &Sandbox, role: &AppRole<'_>, pki: &PkiRole<'_>, ttl: &str) -> Running {
    let set = |n| {
        format!(
            "[credential.c{n}]
             source = 'vault-pki'
             vault = 'vault'
             mount = 'pki_int'
             role = '{}'
             common_name = 'host-{n}'
             ttl = '{ttl}'
             [files.s{n}]
             dir = '~/{n}'
             content.'pem' = {{ template = '${{c{n}.certificate}}${{c{n}.private_key}}' }}\n",
            pki.name
        )
    };
    sandbox.config(crate::hit::config(role, "-", 0) + &(0..SETS).map(set).collect::<String>());
    sandbox.cmd("freshcred sync --watch").spawn()
}

fn agent(sandbox: &Sandbox, role: &AppRole<'_>, pki: &PkiRole<'_>, ttl: &str) -> Running {
    let template = |n| {
        let issue = format!(r#""pki_int/issue/{}" "common_name=host-{n}" "ttl={ttl}""#, pki.name);
        let contents =
            format!("{{{{ with pkiCert {issue} }}}}{{{{ .Cert }}}}{{{{ .Key }}}}{{{{ end }}}}");
        json!({ "destination": sandbox.path(format!("{n}/pem")), "contents": contents })
    };
    let mut config = agent_login(sandbox, role);
    config["template"] = (0..SETS).map(template).collect();
    sandbox.write("agent.json", config.to_string());
    sandbox.cmd("vault agent -config=agent.json").spawn()
}

/// The settings with which Vault Agent or Vault Proxy logs in.
pub(crate) fn agent_login(sandbox: &Sandbox, role: &AppRole<'_>) -> Value {
    let files = json!({
        "role_id_file_path": sandbox.write("role", &role.role_id),
        "secret_id_file_path": sandbox.write("secret", &role.secret_id),
    });
    let mount = format!("auth/{}", role.auth.mount);
    json!({
        "vault": { "address": role.auth.vault.address, "ca_cert": role.auth.vault.ca_file },
        "auto_auth": { "method": [{ "type": "approle", "mount_path": mount, "config": files }] },
    })
}
