//! Ten times the job may cost ten times as much, and no more.

use std::path::Path;

use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::hit::{config, crowd, warm};
use crate::timing::{Verdicts, medians};

/// With a fifth for noise, and for the processor's caches.
const LIMIT: f64 = 12.0;

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "t" })));
    let home = |count| warm(programs, &role, &config(&role, &path, count));
    let mut compare = |what: &str, [small, large]: &[Sandbox; 2], lines: &[&str]| {
        for line in lines {
            let line = format!("freshcred {line}");
            let [small, large] = medians(15, [small.cmd(&line), large.cmd(&line)]);
            verdicts.at_most(&format!("{what}: {line}"), large / small, LIMIT, "x");
        }
    };

    compare("300 to 3,000 credentials", &[300, 3000].map(home), &["get prod", "status --check 1s"]);

    let caches = [1000, 10_000].map(|count| {
        let sandbox = home(20);
        crowd(&sandbox, count);
        sandbox
    });
    compare("1,000 to 10,000 entries", &caches, &["get prod --refresh", "status", "prune"]);

    let sets = [100, 1000].map(|count| {
        let sandbox = Sandbox::new(programs);
        let set = |n| format!("[files.s{n}]\ndir = '~/{n}'\ncontent.a = 'text'\n");
        sandbox.config((0..count).map(set).collect::<String>());
        sandbox.cmd("freshcred sync").run().success();
        sandbox
    });
    compare("100 to 1,000 file sets", &sets, &["sync", "status --check 1s"]);
}
