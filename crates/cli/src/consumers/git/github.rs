//! What differs for a login whose password is a GitHub App's token.

use std::collections::BTreeMap;

use freshcred_core::{Secret, Value};
use freshcred_protocols::git::GitRequest;
use freshcred_sources::github_app::{self, GIT_USERNAME, OWNER_PARAMETER};

use crate::consumers::host_login::{self, HostLogin};

/// The user name that the password goes with, if it is such a token.
pub(super) fn username(login: &HostLogin) -> Option<Secret> {
    let origins = host_login::origins(&login.secret);
    origins.iter().any(|(origin, _)| github_app::is_app(origin)).then(|| GIT_USERNAME.into())
}

/// The engine's parameters for a request. Only credentials that read one are affected.
pub(super) fn parameters(request: &GitRequest) -> BTreeMap<String, String> {
    // GitHub ignores case, so all spellings share one token.
    let owner = request.owner().map(|owner| (OWNER_PARAMETER.to_owned(), owner.to_lowercase()));
    owner.into_iter().collect()
}

/// Whether the remote's owner picks the token. git sends the path only with `useHttpPath`.
pub(super) fn needs_path(login: &HostLogin) -> bool {
    reads_owner(&login.secret)
}

fn reads_owner(value: &Value) -> bool {
    matches!(value, Value::Parameter(OWNER_PARAMETER))
        || value.credentials().any(|credential| credential.values.iter().any(reads_owner))
}
