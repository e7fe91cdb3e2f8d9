//! `git-credential-freshcred`: git's credential helper.

use clap::Parser;
use freshcred_core::engine::{Context, Verdict};
use freshcred_core::{Error, Result, log};
use freshcred_protocols::git::{self, Credential, Request};

use crate::account::Account;
use crate::app::{App, Inputs};
use crate::helpers::Helpers;
use crate::options::{Common, Serving};
use crate::outcome::{Program, Reply};

/// Serve [helpers.git] to git
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred setup git
  printf 'protocol=https\\nhost=git.example.com\\n' | git-credential-freshcred get")]
pub(crate) struct Git {
    /// get prints the login; erase replaces a rejected one; store notes that it works
    verb: String,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    common: Common,
}

impl Program for Git {
    const NAME: &str = "git-credential-freshcred";

    fn run(self) -> Result<Reply> {
        let verdict = match self.verb.as_str() {
            "get" => None,
            "store" => Some(Verdict::Accepted),
            "erase" => Some(Verdict::Rejected),
            // The protocol has a helper ignore verbs that it does not know.
            _ => return Ok(Reply::default()),
        };
        let request = Request::parse(super::read_stdin()?.expose());
        let inputs = Inputs::load(self.common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let account = Helpers::read(&app.catalog)?.git(&request.host)?;
        let Some(account) = account.filter(|_| matches!(&*request.protocol, "https" | "http"))
        else {
            return Ok(Reply::default());
        };
        match (verdict, &request.secret) {
            // git ignores the exit code, and would go on to ask for a password.
            (None, _) => get(&app, &account, &request, self.serving).or_else(|error| {
                log::error(&error);
                Ok(Reply { stdout: git::QUIT.into(), code: error.exit_code() })
            }),
            (Some(verdict), secret) => {
                secret.iter().for_each(|secret| account.judge(&app, secret, verdict));
                Ok(Reply::default())
            }
        }
    }
}

fn get(app: &App, account: &Account, request: &Request, serving: Serving) -> Result<Reply> {
    if request.protocol == "http" && !account.allows_http {
        let message = format!("http://{} does not use TLS, so no credential is sent", account.host);
        return Err(Error::config(message)
            .hint("use https, or set `allow_http = true` for this host in [helpers.git]"));
    }
    let reply = |cx: &mut Context| {
        let username = account.username.as_ref().map(|name| cx.token(name)).transpose()?;
        let credential = match username {
            // The remote's URL asks for somebody else.
            Some(own) if request.username.as_ref().is_some_and(|name| name != own.expose()) => {
                log::warn("the remote names another user than [helpers.git] does");
                return Ok(Reply::default());
            }
            Some(username) => Credential::Basic { username, password: cx.value(&account.secret)? },
            None => Credential::Bearer(cx.token(&account.secret)?),
        };
        let expires_at = cx.served().filter_map(|served| served.stated_expiry()).min();
        Ok(request.reply(&credential, expires_at)?.into())
    };
    app.engine.output(serving.demand(), reply)
}
