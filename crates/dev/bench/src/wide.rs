//! What 50 leases cost behind a slow link.

use std::path::Path;
use std::time::{Duration, Instant};

use freshcred_testkit::Sandbox;
use freshcred_testkit::lab::{self, SlowLink};
use serde_json::json;

use crate::timing::{Verdicts, peak_memory};

const LEASES: usize = 50;
const ROUND_TRIP: Duration = Duration::from_millis(100);

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let (link, sandbox) = (SlowLink::new(vault, ROUND_TRIP), Sandbox::new(programs));
    let login = format!(
        "[credential.vault]\nsource = 'vault-login'\naddress = '{}'\nmethod = 'approle'
         mount = '{}'\nrole_id = '{}'\nsecret_id = '{}'\n",
        link.server.url(),
        role.auth.mount,
        role.role_id,
        role.secret_id,
    );
    sandbox.config(login + &leases.wide_set(LEASES));

    let steps = [
        ("obtain", "env wide", LEASES),
        ("check", "env wide", LEASES),
        ("revoke", "revoke --all", 0),
    ];
    let mut trips = [const { Vec::new() }; 3];
    let mut memory: f64 = 0.0;
    for _ in 0..7 {
        for ((_, line, alive), trips) in steps.iter().zip(&mut trips) {
            let (command, start) = (sandbox.cmd(&format!("freshcred {line}")), Instant::now());
            memory = memory.max(peak_memory(&command.into_inner()));
            trips.push(start.elapsed().div_duration_f64(ROUND_TRIP));
            assert_eq!(leases.users().len(), *alive, "after {line}");
        }
    }
    assert_eq!(link.server.count("/v1/sys/leases/renew"), 7 * LEASES, "each was to be checked");
    for ((step, ..), trips) in steps.into_iter().zip(trips) {
        verdicts.at_most(
            &format!("round trips to {step} {LEASES} leases"),
            crate::timing::median(trips),
            10.0,
            "",
        );
    }
    verdicts.at_most("requests in flight", link.take_peak() as f64, 16.0, "");
    verdicts.at_most("peak memory", memory, 20.0, " MiB");
}
