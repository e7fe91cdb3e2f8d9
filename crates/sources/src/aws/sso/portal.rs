//! The access portal: a role's keys for a session's token, and the end of a session.

use std::sync::Arc;

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::shell;
use freshcred_core::{
    Definition, Environment, Error, Fields, Kind, Result, Revocation, Revoker, Secret, Site,
    Timestamp,
};
use freshcred_net::http::{Address, Call, Http, Reply, Verdict};
use serde::Deserialize;

use super::Sso;
use super::client::{self, Client, REFRESH_TOKEN, Tokens};
use crate::aws::api::{self, Failure};
use crate::aws::keys::Keys;
use crate::aws::network::{Network, SSO};
use crate::aws::sigv4;

pub(super) const REVOKER: Revoker = Revoker { kind: "aws-sso-session", revoke };

/// In a record: where the session's token is refreshed.
pub(super) const OIDC_ADDRESS: &str = "oidc_address";

const BEARER: &str = "x-amz-sso_bearer_token";

/// One role in one account, which a person's login may use.
#[derive(Clone)]
pub(in crate::aws) struct Assignment {
    pub(in crate::aws) login: Arc<Definition>,
    pub(in crate::aws) account_id: String,
    pub(in crate::aws) role_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    role_credentials: RoleCredentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RoleCredentials {
    access_key_id: Secret,
    secret_access_key: Secret,
    session_token: Secret,
    /// In milliseconds.
    expiration: i64,
}

impl Assignment {
    pub(in crate::aws) fn read(table: &Table, sso: &Item) -> Result<Self> {
        let login = sso.parent()?;
        if login.source_as::<Sso>().is_none() {
            return Err(sso.expected("the name of a credential with `source = \"aws-sso\"`"));
        }
        let (account_id, role_name) =
            (table.require("account_id")?.text()?, table.require("role_name")?.text()?);
        Ok(Self { login, account_id, role_name })
    }

    /// The login's addresses and HTTP settings. Its region is only that of Identity Center.
    pub(in crate::aws) fn network_for_roles(&self, env: &dyn Environment) -> Result<Network> {
        let region = Network::default().with_variables(env)?.region;
        Ok(Network { region, ..self.sso().network.clone() })
    }

    pub(in crate::aws) fn portal(&self, network: &Network) -> Site {
        network.site(SSO, &self.sso().region)
    }

    pub(in crate::aws) fn keys(&self, cx: &mut Context, network: &Network) -> Result<Keys> {
        let Self { login, account_id, role_name } = self;
        let token = cx.credential(login)?.token()?.clone();
        cx.conceal(&token);
        let (http, portal) =
            (Http::open(cx, &network.transport)?, network.address(SSO, &self.sso().region));
        let reply = request_keys(&http, &portal, &token, account_id, role_name)?.or_explain(
            |_, error| {
                match error.status {
                    // A token can be turned down before its stated expiry.
                    Some(401) => {
                        Error { parent: Some(login.name.clone()), ..error.kind(Kind::Rejected) }
                            .hint(format!(
                                "run `freshcred login {}`",
                                shell::last_word(&login.name)
                            ))
                    }
                    _ => error.hint(format!(
                        "check that you are assigned `{role_name}` in the account {account_id}"
                    )),
                }
            },
        )?;
        let issued = reply.parse::<Issued>()?.role_credentials;
        let mut keys =
            Keys::new(issued.access_key_id, issued.secret_access_key, Some(issued.session_token));
        keys.set_account(Some(account_id));
        keys.expires_at = Some(reply.local(Timestamp(issued.expiration)));
        keys.had_wrong_clock = api::shows_wrong_clock(&reply);
        keys.display_name = Some(format!("{account_id}/{role_name}"));
        Ok(keys)
    }

    fn sso(&self) -> &Sso {
        self.login.source_as().expect("it was checked when it was read")
    }
}

fn request_keys(
    http: &Http,
    portal: &Address,
    token: &Secret,
    account: &str,
    role: &str,
) -> Result<Verdict<Failure>> {
    let query = sigv4::query(&[("account_id", account), ("role_name", role)]);
    let call = Call::get(portal.join(&format!("/federation/credentials?{query}")));
    http.ask(&call.header(BEARER, token.clone()), |reply| reply.has_any(&["roleCredentials"]))
}

/// Ends a session. Its token may have expired while the session lives on, and is then refreshed first.
fn revoke(cx: &mut Context, Revocation { route, details, .. }: &Revocation) -> Result<()> {
    let (http, portal) = Http::restore(cx, route)?;
    if log_out(&http, &portal, details.secret(Fields::TOKEN)?)?
        || details.secrets.get(REFRESH_TOKEN).is_none()
    {
        return Ok(());
    }
    let address = Address::parse(details.public(OIDC_ADDRESS)?)?;
    let token = match (Client { http: &http, address, state: details.secrets.clone() }).refresh()? {
        Verdict::No(failure, _) if failure.has_session_ended() => return Ok(()),
        verdict => client::accept(verdict)?.parse::<Tokens>()?.access_token,
    };
    cx.conceal(&token);
    if log_out(&http, &portal, &token)? {
        return Ok(());
    }
    Err(Error::refused("the access portal refuses the logout, even with a new token")
        .hint("sign out in the access portal"))
}

/// Returns false if the portal does not know the token.
fn log_out(http: &Http, portal: &Address, token: &Secret) -> Result<bool> {
    let call = Call::post_empty(portal.join("/logout")).header(BEARER, token.clone());
    let reply = match http.ask::<Failure>(&call, Reply::is_blank)? {
        verdict if verdict.status() == 401 => return Ok(false),
        verdict => verdict.or_hint("sign out in the access portal")?,
    };
    // Anybody could send an empty reply, so without AWS's own header the token is tried once more.
    if reply.header("x-amzn-requestid").is_none()
        && request_keys(http, portal, token, "0", "none")?.status() != 401
    {
        return Err(Error::unavailable("the session still works after the logout")
            .hint("check the portal's address"));
    }
    Ok(true)
}
