//! `docker-credential-freshcred`: the credential helper of docker and its relatives.

use clap::{Parser, ValueEnum};
use freshcred_core::{Error, Result, Secret, Value, text};
use freshcred_protocols::docker::{self, Stored};

use crate::account::Account;
use crate::app::{App, Inputs};
use crate::helpers::Helpers;
use crate::last_error::Watch;
use crate::options::{Common, Serving};
use crate::outcome::{Program, Reply};

/// Serve [helpers.docker] to docker
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred setup docker
  echo registry.example.com | docker-credential-freshcred get")]
pub(crate) struct Docker {
    verb: Verb,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    common: Common,
}

#[derive(ValueEnum, Clone, Copy)]
enum Verb {
    /// Print the login of the registry on stdin
    Get,
    /// Refused, unless it is the login that is served already
    Store,
    /// Stop serving the registry's cached credential
    Erase,
    /// Print the registries
    List,
}

impl Program for Docker {
    const NAME: &str = "docker-credential-freshcred";

    fn run(self) -> Result<Reply> {
        let outcome = match self.verb {
            Verb::Get => Watch::over("docker", |watch| self.serve(watch)),
            _ => self.serve(&mut Watch::default()),
        };
        // Clients read a helper's error from stdout.
        outcome.or_else(|error| {
            let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            let line = text::printable(&format!("{}: {error}{hint}", Self::NAME));
            Ok(Reply { stdout: (line + "\n").into(), code: error.exit_code() })
        })
    }
}

impl Docker {
    fn serve(&self, watch: &mut Watch) -> Result<Reply> {
        let request = match self.verb {
            Verb::List => Secret::default(),
            _ => super::read_stdin()?.trimmed(),
        };
        let inputs = Inputs::load(self.common.clone())?;
        let app = inputs.open(self.serving.interactive()?)?;
        let helpers = Helpers::read(&app.catalog)?;
        match self.verb {
            Verb::Get => {
                let Some(account) = helpers.docker(request.expose())? else {
                    return Ok(Reply { stdout: docker::NOT_FOUND.into(), code: 1 });
                };
                watch.host = Some(account.host.clone());
                let (username, secret) = self.login(&app, &account)?;
                Ok(docker::reply(request.expose(), &username, &secret).into())
            }
            // `docker login` ends by storing what `get` gave it.
            Verb::Store => {
                let Stored { server, secret } = Stored::parse(request.expose())?;
                let served = helpers.docker(&server)?.map(|account| self.login(&app, &account));
                if served.transpose()?.is_some_and(|(_, own)| own == secret) {
                    return Ok(Reply::default());
                }
                Err(Error::config("freshcred does not keep what `docker login` is given")
                    .hint("set the login in [helpers.docker], or take the host out of credHelpers"))
            }
            Verb::Erase => {
                let account = helpers.docker(request.expose())?;
                account.iter().try_for_each(|account| account.forget(&app))?;
                Ok(Reply::default())
            }
            // A name that comes from a credential is left out, since listing must not mint.
            Verb::List => {
                let accounts = helpers.docker_accounts()?;
                let users = accounts.iter().map(|account| match &account.username {
                    Some(Value::Text(name)) => (account.host.as_str(), name.expose()),
                    _ => (account.host.as_str(), ""),
                });
                Ok(docker::listing(users).into())
            }
        }
    }

    fn login(&self, app: &App, account: &Account) -> Result<(Secret, Secret)> {
        app.engine.output(self.serving.demand(), |cx| {
            let username = account.username.as_ref().map(|name| cx.token(name)).transpose()?;
            Ok((username.unwrap_or_default(), cx.value(&account.secret)?))
        })
    }
}
