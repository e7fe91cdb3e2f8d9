//! `git-credential-freshcred`: git's credential helper.

use clap::Parser;
use freshcred_core::config::Catalog;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::engine::{Engine, OutputContext};
use freshcred_core::{Error, Result, Secret, log};
use freshcred_protocols::git::{self, Credential, GitRequest};

use super::{github, other_helpers};
use crate::app::binary::read_stdin_bytes;
use crate::app::{App, Binary, HelperOptions, Output, Serving};
use crate::consumers::host_login::HostLogin;
use crate::consumers::host_request::{self, HostAnswer};

/// Give git the logins in the config's [helpers.git]
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred setup git
  printf 'protocol=https\\nhost=git.example.com\\n' | git-credential-freshcred get")]
pub struct GitHelper {
    /// `get` prints the login, `erase` reports that it was rejected, and `store` that it worked
    verb: String,
    #[command(flatten)]
    options: HelperOptions,
}

impl Binary for GitHelper {
    const NAME: &str = super::settings::PROGRAM;

    fn run(self) -> Result<Output> {
        let feedback = match self.verb.as_str() {
            "get" => None,
            "store" => Some(Feedback::Accepted),
            "erase" => Some(Feedback::Rejected),
            // The protocol has a helper ignore verbs that it does not know.
            _ => return Ok(Output::default()),
        };
        let request = GitRequest::from_bytes(&read_stdin_bytes()?);
        if !matches!(&*request.protocol, "https" | "http") {
            return Ok(Output::default());
        }
        let serve = |app: &App, login: HostLogin| {
            let Some(feedback) = feedback else {
                return get(app, &login, &request, self.options.serving);
            };
            if let Some(secret) = &request.secret {
                login.report_feedback(app, secret, feedback);
            }
            Ok(Output::default())
        };
        let find = |catalog: &Catalog| super::login_for(catalog, &request.host);
        match host_request::answer(&self.options, find, serve) {
            // git ignores the exit code, and would go on to ask for a password.
            HostAnswer::Served(Err(error)) | HostAnswer::Broken(error) if self.verb == "get" => {
                log::error(&error);
                Ok(Output { stdout: git::QUIT.into(), code: error.exit_code() })
            }
            HostAnswer::Served(outcome) => outcome,
            HostAnswer::Unlisted => Ok(Output::default()),
            HostAnswer::Broken(error) => Err(error),
        }
    }
}

fn get(app: &App, login: &HostLogin, request: &GitRequest, serving: Serving) -> Result<Output> {
    if request.protocol == "http" && !login.allows_http {
        let message = format!("http://{} does not use TLS, so no credential is sent", login.host);
        return Err(Error::config(message)
            .hint("use https, or set `allow_http = true` for this host in [helpers.git]"));
    }
    // git gives a login that has worked to every helper of the host.
    let url = format!("{}://{}", request.protocol, login.host);
    let other_helper =
        if login.is_bearer { None } else { other_helpers::find(&url, app.engine.timeout())? };
    if let Some(file) = other_helper.as_ref().filter(|_| !request.takes_basic_header()) {
        return Err(Error::config(format!(
            "git would give the login for {url} to a helper in {file} too, which may store it"
        ))
        .hint(format!(
            "remove that helper; or run `freshcred setup git`, and move [credential \"{url}\"] below that helper"
        )));
    }
    let reply = |cx: &mut OutputContext| {
        let username = match (&login.username, &request.username) {
            (Some(own), _) => Some(cx.token(own)?),
            (None, of_remote) => github::username(login).or(of_remote.as_deref().map(Secret::from)),
        };
        let is_for_another = |own: &Secret| {
            login.username.is_some()
                && request.username.as_ref().is_some_and(|name| name != own.expose())
        };
        let credential = match username {
            _ if login.is_bearer => Credential::Bearer(cx.token(&login.secret)?),
            Some(own) if is_for_another(&own) => {
                log::warn(
                    "the remote's user is not the one in [helpers.git], so no login is sent; \
                     to serve any user, remove `username` there",
                );
                return Ok(Output::default());
            }
            // Only where it is needed, since some releases of git leave the header out of the first
            // request of a large push.
            Some(username) if other_helper.is_some() => {
                Credential::BasicHeader { username, password: cx.value(&login.secret)? }
            }
            Some(username) => Credential::Basic { username, password: cx.value(&login.secret)? },
            None => {
                let message = format!("there is no user name for {}", login.host);
                return Err(Error::config(message).hint(
                    "set `username` in [helpers.git], or write USER@ before the remote's host",
                ));
            }
        };
        let expires_at = cx.served().filter_map(|served| served.stated_expiry()).min();
        Ok(request.reply(&credential, expires_at)?.into())
    };
    let engine = Engine { parameters: github::parameters(request), ..app.engine.clone() };
    engine.output(serving.demand(), reply)
}
