//! The `userpass` and `ldap` methods, and the second factor that any login may be asked for.

use std::collections::BTreeMap;

use freshcred_core::engine::Context;
use freshcred_core::shell;
use freshcred_core::{Error, Kind, Result, Value};
use freshcred_net::http::{Reply, segment};
use freshcred_net::password::PasswordLogin;
use serde::Deserialize;
use serde_json::json;

use super::client::{Auth, Client};

#[derive(Deserialize)]
struct Pending {
    mfa_requirement: Option<Requirement>,
}

#[derive(Deserialize)]
struct Requirement {
    mfa_request_id: String,
    /// By the name of the enforcement.
    mfa_constraints: BTreeMap<String, Constraint>,
}

#[derive(Deserialize)]
struct Constraint {
    any: Vec<MfaMethod>,
}

#[derive(Deserialize)]
struct MfaMethod {
    r#type: String,
    id: String,
}

pub(super) fn log_in(
    cx: &mut Context,
    client: &Client,
    account: &PasswordLogin,
    server: &str,
    mount: &str,
) -> Result<Reply> {
    account.log_in(cx, server, mount, |username, password| {
        let path = format!("{mount}/login/{}", segment(username));
        client.call(&path, None, Some(&json!({ "password": password.expose() })))
    })
}

/// Finishes a login that Vault answered with a demand for MFA. Any other reply is handed on.
pub(super) fn second_factor(
    cx: &mut Context,
    client: &Client,
    reply: Reply,
    totp: Option<&Value>,
) -> Result<Reply> {
    let Some(requirement) = reply.parse::<Auth<Pending>>()?.auth.mfa_requirement else {
        return Ok(reply);
    };
    let methods = totp_methods(&requirement)?;
    let mut payload = json!({});
    for (method, enforcement) in &methods {
        let code = match totp {
            // One value cannot be the code of two methods.
            Some(totp) if methods.len() == 1 => cx.token(totp)?,
            _ => cx.ask_secret(&format!("TOTP code for {enforcement}"))?.trimmed(),
        };
        payload[*method] = json!([code.expose()]);
    }
    let body = json!({ "mfa_request_id": requirement.mfa_request_id, "mfa_payload": payload });
    let hint = format!(
        "wait for the next code, then run `freshcred login {}`",
        shell::last_word(cx.name())
    );
    client.call("sys/mfa/validate", None, Some(&body)).map_err(|error| match error.kind {
        Kind::Refused => error.context("the second factor was refused").hint(hint),
        _ => error,
    })
}

/// The ids of the TOTP methods that meet every enforcement, each with an enforcement's name.
fn totp_methods(requirement: &Requirement) -> Result<Vec<(&str, &str)>> {
    let mut chosen: Vec<(&str, &str)> = Vec::new();
    for (name, constraint) in &requirement.mfa_constraints {
        let totp = constraint.any.iter().filter(|method| method.r#type == "totp");
        let ids: Vec<&str> = totp.map(|method| method.id.as_str()).collect();
        let first = ids.first().ok_or_else(|| {
            Error::refused(format!("the login needs a second factor other than TOTP, for {name}"))
                .hint("run `vault login` with the token helper, and set `method = \"stored\"`")
        })?;
        if !chosen.iter().any(|(id, _)| ids.contains(id)) {
            chosen.push((first, name));
        }
    }
    Ok(chosen)
}
