//! What `exec` adds to a command, and what it costs while it waits.

use std::path::Path;
use std::thread;
use std::time::Duration;

use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::timing::{Usage, Verdicts, medians, note};

const IDLE: Duration = Duration::from_secs(10);

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "t" })));
    let sandbox = Sandbox::new(programs);
    let sets =
        "[env.quiet]\nA = { credential = 'prod' }\n[env.renewed]\nA = { credential = 'vault' }";
    sandbox.config(crate::hit::config(&role, &path, 20) + sets);
    sandbox.cmd("freshcred get prod").run().success();

    let lines = ["true", "freshcred exec quiet -- true", "freshcred exec renewed -- true"];
    let [bare, quiet, renewed] = medians(200, lines.map(|line| sandbox.cmd(line)));
    verdicts.at_most("exec adds, with nothing due", quiet - bare, 10.0, " ms");
    note("exec adds, renewing a token first", renewed - bare, " ms");

    let run = sandbox
        .cmd(&format!("freshcred exec renewed --refresh -- sleep {}", IDLE.as_secs() + 2))
        .spawn();
    thread::sleep(Duration::from_secs(1));
    let before = Usage::of(run.pid());
    thread::sleep(IDLE);
    let after = Usage::of(run.pid());
    run.wait().success();
    verdicts.at_most("idle memory after a login, with the witness", after.memory, 10.0, " MiB");
    verdicts.at_most(
        "wake-ups a second",
        (after.wakeups - before.wakeups) / IDLE.as_secs_f64(),
        1.0,
        "",
    );
}
