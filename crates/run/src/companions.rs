//! Inherited variables of another identity, which a client would use with a set's variables or in
//! their place.

use std::collections::BTreeSet;

const AWS_SESSION: &str = "AWS_ACCESS_KEY AWS_SECRET_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN \
    AWS_CREDENTIAL_EXPIRATION AWS_ACCOUNT_ID";
const AWS_KEYS: &str = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY";
const AWS_PROFILES: &str = "AWS_PROFILE AWS_DEFAULT_PROFILE";
const AWS_WEB_IDENTITY: &str = "AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN AWS_ROLE_SESSION_NAME";
const VAULT_AGENTS: &str = "VAULT_AGENT_ADDR BAO_AGENT_ADDR";
const VAULT_LOGIN: &str = "VAULT_TOKEN VAULT_NAMESPACE VAULT_HEADERS VAULT_MFA \
    BAO_TOKEN BAO_NAMESPACE BAO_HEADERS BAO_MFA";
const GOOGLE_TERRAFORM: &str = "GOOGLE_OAUTH_ACCESS_TOKEN GOOGLE_CREDENTIALS \
    GOOGLE_CLOUD_KEYFILE_JSON GCLOUD_KEYFILE_JSON";
const GCLOUD: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN_FILE \
    CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE";
const AZURE_TERRAFORM: &str = "ARM_CLIENT_SECRET ARM_CLIENT_SECRET_FILE_PATH ARM_CLIENT_CERTIFICATE \
    ARM_CLIENT_CERTIFICATE_PATH ARM_OIDC_TOKEN ARM_OIDC_TOKEN_FILE_PATH";
const AZURE_SDK: &str =
    "AZURE_CLIENT_SECRET AZURE_CLIENT_CERTIFICATE_PATH AZURE_FEDERATED_TOKEN_FILE AZURE_PASSWORD";
const KUBE_LOGIN: &str = "KUBE_TOKEN KUBE_USER KUBE_PASSWORD KUBE_CLIENT_CERT_DATA \
    KUBE_CLIENT_KEY_DATA";

/// If a set has one of the first variables, the others are removed.
const WHEN_GIVEN: [(&str, &[&str]); 12] = [
    // The JavaScript SDK prefers a profile to keys, and the other clients prefer the keys.
    ("AWS_SECRET_ACCESS_KEY", &[AWS_SESSION, AWS_PROFILES]),
    (AWS_PROFILES, &[AWS_KEYS, AWS_SESSION, AWS_PROFILES, AWS_WEB_IDENTITY]),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", &[AWS_KEYS, AWS_SESSION, AWS_PROFILES]),
    // OpenBao prefers each `BAO_` variable, and otherwise reads the `VAULT_` one.
    ("VAULT_ADDR", &["BAO_ADDR", VAULT_AGENTS]),
    ("BAO_ADDR", &["VAULT_ADDR", VAULT_AGENTS]),
    ("VAULT_TOKEN BAO_TOKEN", &["VAULT_TOKEN BAO_TOKEN"]),
    ("GOOGLE_APPLICATION_CREDENTIALS", &[GOOGLE_TERRAFORM]),
    (GOOGLE_TERRAFORM, &[GOOGLE_TERRAFORM]),
    (GCLOUD, &[GCLOUD]),
    (AZURE_TERRAFORM, &[AZURE_TERRAFORM]),
    (AZURE_SDK, &[AZURE_SDK]),
    ("KUBE_TOKEN KUBE_PASSWORD KUBE_CLIENT_KEY_DATA", &[KUBE_LOGIN]),
];

/// The first variables name a server or an account. If a set names another one than is inherited,
/// the others are removed. If none is inherited, they may well be meant for the set's.
const WHEN_CHANGED: [(&str, &str); 4] = [
    ("VAULT_ADDR BAO_ADDR", VAULT_LOGIN),
    ("ARM_CLIENT_ID", AZURE_TERRAFORM),
    ("AZURE_CLIENT_ID", AZURE_SDK),
    ("KUBE_HOST", KUBE_LOGIN),
];

/// The earlier variables to remove, unless the set has them. `new` and `earlier` give a variable's
/// value, if there is one.
pub fn of<New, Earlier>(
    new: impl Fn(&str) -> Option<New>,
    earlier: impl Fn(&str) -> Option<Earlier>,
    is_same: impl Fn(&New, &Earlier) -> bool,
) -> BTreeSet<&'static str> {
    let given = |names: &'static str| names.split_whitespace().filter_map(&new);
    let is_changed = |names: &'static str| {
        let mut old = names.split_whitespace().filter_map(&earlier);
        old.any(|old| given(names).any(|new| !is_same(&new, &old)))
    };
    let of_given = WHEN_GIVEN.iter().filter(|(names, _)| given(names).next().is_some());
    let of_changed = WHEN_CHANGED.iter().filter(|(names, _)| is_changed(names));
    let lists = of_given.flat_map(|(_, lists)| *lists).chain(of_changed.map(|(_, list)| list));
    lists.flat_map(|list| list.split_whitespace()).collect()
}

/// Whether a client that lacks this variable goes on to look for another identity.
pub fn selects_identity(name: &str) -> bool {
    let others = "VAULT_TOKEN BAO_TOKEN GH_TOKEN GITHUB_TOKEN AWS_CONTAINER_AUTHORIZATION_TOKEN";
    let lists = [
        AWS_KEYS,
        AWS_SESSION,
        GOOGLE_TERRAFORM,
        GCLOUD,
        AZURE_TERRAFORM,
        AZURE_SDK,
        KUBE_LOGIN,
        others,
    ];
    lists.iter().flat_map(|list| list.split_whitespace()).any(|known| known == name)
}

/// Whether two texts name the same server or account.
pub fn is_same_place(first: &str, second: &str) -> bool {
    first.trim_end_matches('/') == second.trim_end_matches('/')
}
