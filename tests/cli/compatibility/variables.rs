//! An entry whose key counts a variable that is ignored today.
//!
//! It was stored by `freshcred-kube -- /bin/sh -c 'cat answer'`, with the clock set years back and
//! only `ACCOUNT=alice` and `SSH_AUTH_SOCK=/agent` set.

use super::{copy_folder, stored_folders};
use crate::support::*;

#[test]
fn an_entry_is_found_under_a_key_that_counted_more_variables() {
    for stored in stored_folders("variables") {
        let sandbox = sandbox();
        copy_folder(&sandbox, &stored, &sandbox.path("cache"));
        let call = |variables: &str| {
            sandbox.sh(&format!(
                r#"env -i {variables} SSH_AUTH_SOCK=/agent FRESHCRED_CACHE_DIR="$PWD/cache" \
                   "$(command -v freshcred-kube)" -- /bin/sh -c 'cat answer'"#
            ))
        };
        assert_eq!(call("ACCOUNT=alice").run().json()["status"]["token"], "printed");
        // That release ignored this name by mistake, so its entry may be another account's.
        call("ACCOUNT=alice PROMPTLAYER_API_KEY=carol").run().stderr_has("`sh` failed");
    }
}
