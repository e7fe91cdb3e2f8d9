//! An entry whose key left out the folder and the machine.
//!
//! It was stored by `freshcred-kube -- /bin/sh -c 'cat answer'`, with the clock set years back and
//! only `ACCOUNT=alice` and `SSH_AUTH_SOCK=/agent` set.

use super::{copy_folder, stored_folders};
use crate::support::*;

#[test]
fn an_entry_whose_key_counted_too_little_is_obtained_anew() {
    for stored in stored_folders("variables") {
        let sandbox = sandbox();
        copy_folder(&sandbox, &stored, &sandbox.path("cache"));
        sandbox.write("answer", "new");
        let call = sandbox
            .sh(r#"env -i ACCOUNT=alice SSH_AUTH_SOCK=/agent FRESHCRED_CACHE_DIR="$PWD/cache" \
               "$(command -v freshcred-kube)" -- /bin/sh -c 'cat answer'"#);
        assert_eq!(call.run().json()["status"]["token"], "new");
    }
}
