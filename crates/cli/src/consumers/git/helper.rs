//! `git-credential-freshcred`: git's credential helper.

use clap::Parser;
use freshcred_core::engine::OutputContext;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::{Error, Result, log};
use freshcred_protocols::git::{self, Credential, GitRequest};

use crate::app::binary::read_stdin_bytes;
use crate::app::{App, Binary, HelperOptions, Inputs, Output, Serving};
use crate::consumers::host_login::HostLogin;

/// Serve [helpers.git] to git
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred setup git
  printf 'protocol=https\\nhost=git.example.com\\n' | git-credential-freshcred get")]
pub struct GitHelper {
    /// get prints the login; erase replaces a rejected one; store notes that it works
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
        let inputs = Inputs::load(self.options.common)?;
        let app = inputs.open(self.options.serving.interactive()?)?;
        let login = super::login_for(&app.catalog, &request.host)?;
        let (Some(login), "https" | "http") = (login, &*request.protocol) else {
            return Ok(Output::default());
        };
        match (feedback, &request.secret) {
            // git ignores the exit code, and would go on to ask for a password.
            (None, _) => get(&app, &login, &request, self.options.serving).or_else(|error| {
                log::error(&error);
                Ok(Output { stdout: git::QUIT.into(), code: error.exit_code() })
            }),
            (Some(feedback), Some(secret)) => {
                login.report_feedback(&app, secret, feedback);
                Ok(Output::default())
            }
            (Some(_), None) => Ok(Output::default()),
        }
    }
}

fn get(app: &App, login: &HostLogin, request: &GitRequest, serving: Serving) -> Result<Output> {
    if request.protocol == "http" && !login.allows_http {
        let message = format!("http://{} does not use TLS, so no credential is sent", login.host);
        return Err(Error::config(message)
            .hint("use https, or set `allow_http = true` for this host in [helpers.git]"));
    }
    let reply = |cx: &mut OutputContext| {
        let username = login.username.as_ref().map(|name| cx.token(name)).transpose()?;
        let credential = match username {
            // The remote's URL asks for somebody else.
            Some(own) if request.username.as_ref().is_some_and(|name| name != own.expose()) => {
                log::warn("the remote names another user than [helpers.git] does");
                return Ok(Output::default());
            }
            Some(username) => Credential::Basic { username, password: cx.value(&login.secret)? },
            None => Credential::Bearer(cx.token(&login.secret)?),
        };
        let expires_at = cx.served().filter_map(|served| served.stated_expiry()).min();
        Ok(request.reply(&credential, expires_at)?.into())
    };
    app.engine.output(serving.demand(), reply)
}
