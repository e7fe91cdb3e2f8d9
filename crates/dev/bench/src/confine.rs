//! What the sandbox costs, beside bubblewrap alone and sandbox-runtime, and what `confirm` costs.

use std::path::Path;

use freshcred_testkit::{Sandbox, Terminal, programs};

use crate::timing::{Verdicts, medians, note};

const CONFIG: &str = "
    credential.plain = { source = 'static', token = 't' }
    credential.guarded = { source = 'static', token = 't', confirm = '1h' }
    env.run = { A = 'a', B = { credential = 'plain' } }";

/// The same namespaces, with the least that `true` needs.
const BUBBLEWRAP: &str = "bwrap --unshare-all --die-with-parent --cap-drop ALL --proc /proc --dev /dev \
    --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 true";

const SETTINGS: &str = r#"{
    "network": { "allowedDomains": [], "deniedDomains": [] },
    "filesystem": { "denyRead": [], "allowWrite": ["."], "denyWrite": [] }
}"#;

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let mut sandbox = Sandbox::new(programs);
    let folder_of = |name| Some(programs::find(name)?.parent()?.to_owned());
    let others = ["bwrap", "socat", "rg", "srt"]
        .map(|name| folder_of(name).expect("scripts/bench installs it"));
    let path = [programs.to_owned()].into_iter().chain(others).chain(["/usr/bin".into()]);
    sandbox.set_env("PATH", std::env::join_paths(path).expect("plain folders"));
    sandbox.config(CONFIG);
    sandbox.write(".srt-settings.json", SETTINGS);
    sandbox.write("project/.git/config", "");
    let command = |line| sandbox.cmd(line).current_dir(sandbox.path("project"));
    let confined = "freshcred exec run --confine -- true";

    let [alone, ours] = medians(200, [BUBBLEWRAP, confined].map(command));
    note(&format!("exec --confine -- true (bubblewrap takes {alone:.2} ms)"), ours, " ms");
    verdicts.at_most("  what it adds to bubblewrap", ours - alone, 25.0, " ms");
    let [theirs, ours] = medians(30, ["srt true", confined].map(command));
    note("sandbox-runtime", theirs, " ms");
    verdicts.at_most("  exec --confine against that", ours / theirs, 0.1, "x");

    assert!(Terminal::run(sandbox.cmd("freshcred approve guarded")).wait().success());
    let [plain, guarded] =
        medians(1000, ["freshcred get plain", "freshcred get guarded"].map(command));
    note("a hit with `confirm`, against one without", guarded / plain, "x");
}
