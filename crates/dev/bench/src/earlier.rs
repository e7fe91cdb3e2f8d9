//! A hit against the same hit of an earlier build, with and without a standing secret to decrypt.

use std::path::{Path, PathBuf};

use freshcred_testkit::lab;
use serde_json::json;

use crate::hit::{LINES, ROUNDS, config, warm};
use crate::timing::{Verdicts, medians};

/// Names the folder of the earlier build's programs.
const VARIABLE: &str = "EARLIER_BUILD";

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let Some(earlier) = std::env::var_os(VARIABLE).map(PathBuf::from) else {
        return println!("Skipped, since {VARIABLE} names no folder of programs.");
    };
    let (vault, cluster) = lab::cluster().expect("the lab's programs are on PATH");
    let creds = cluster.existing_account_creds();
    // A service token can be renewed for weeks, so it is a standing secret. A batch token is none.
    for (token_type, must_decrypt, limit) in [("batch", false, 1.05), ("service", true, 1.1)] {
        let role = vault.approle(json!({ "token_type": token_type }));
        let [old, new] =
            [&earlier, programs].map(|build| warm(build, &role, &config(&role, &creds, 20)));
        let is_encrypted = |entry: &PathBuf| entry.with_extension("").extension().is_some();
        assert_eq!(new.files("entry").iter().any(is_encrypted), must_decrypt);
        println!("{}:", if must_decrypt { "It decrypts the login" } else { "All is plain" });
        let logins = role.logins();
        for line in LINES {
            let cat = || new.cmd("cat /dev/null");
            let [_, old, _, new] = medians(ROUNDS, [cat(), old.cmd(line), cat(), new.cmd(line)]);
            verdicts.at_most(
                &format!("  {line}, against the earlier build"),
                new / old,
                limit,
                "x",
            );
        }
        assert_eq!(role.logins(), logins, "these were to be hits");
    }
}
