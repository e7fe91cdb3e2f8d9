//! `docker-credential-freshcred`: the credential helper of docker and its relatives.

use clap::{Parser, ValueEnum};
use freshcred_core::{Error, Result, Secret, Value, text};
use freshcred_protocols::docker::{self, Stored};

use crate::app::binary::read_stdin;
use crate::app::{App, Binary, HelperOptions, Inputs, Output};
use crate::consumers::host_login::{self, HostLogin};
use crate::consumers::last_error::ErrorRecorder;

/// Serve [helpers.docker] to docker
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred setup docker
  echo registry.example.com | docker-credential-freshcred get")]
pub struct DockerHelper {
    verb: DockerVerb,
    #[command(flatten)]
    options: HelperOptions,
}

#[derive(ValueEnum, Clone, Copy)]
enum DockerVerb {
    /// Print the login of the registry on stdin
    Get,
    /// Refused, unless it is the login that is served already
    Store,
    /// Stop serving the registry's cached credential
    Erase,
    /// Print the registries
    List,
}

impl Binary for DockerHelper {
    const NAME: &str = "docker-credential-freshcred";

    fn run(self) -> Result<Output> {
        let outcome = match self.verb {
            DockerVerb::Get => ErrorRecorder::run("docker", |recorder| self.serve(recorder)),
            _ => self.serve(&mut ErrorRecorder::default()),
        };
        // Clients read a helper's error from stdout.
        outcome.or_else(|error| {
            let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            let line = text::printable(&format!("{}: {error}{hint}", Self::NAME));
            Ok(Output { stdout: (line + "\n").into(), code: error.exit_code() })
        })
    }
}

impl DockerHelper {
    fn serve(&self, recorder: &mut ErrorRecorder) -> Result<Output> {
        let request = match self.verb {
            DockerVerb::List => Secret::default(),
            _ => read_stdin()?.trimmed(),
        };
        let inputs = Inputs::load(self.options.common.clone())?;
        let app = inputs.open(self.options.serving.interactive()?)?;
        match self.verb {
            DockerVerb::Get => {
                let Some(login) = super::login_for(&app.catalog, request.expose())? else {
                    return Ok(Output { stdout: docker::NOT_FOUND.into(), code: 1 });
                };
                recorder.host = Some(login.host.clone());
                let (username, secret) = self.resolve(&app, &login)?;
                Ok(docker::reply(request.expose(), &username, &secret).into())
            }
            // `docker login` ends by storing what `get` gave it.
            DockerVerb::Store => {
                let Stored { server, secret } = Stored::parse(request.expose())?;
                if let Some(login) = super::login_for(&app.catalog, &server)?
                    && self.resolve(&app, &login)?.1 == secret
                {
                    return Ok(Output::default());
                }
                Err(Error::config("freshcred does not keep what `docker login` is given")
                    .hint("set the login in [helpers.docker], or take the host out of credHelpers"))
            }
            DockerVerb::Erase => {
                if let Some(login) = super::login_for(&app.catalog, request.expose())? {
                    host_login::forget(&app, &login.secret)?;
                }
                Ok(Output::default())
            }
            // A name that comes from a credential is left out, since listing must not mint.
            DockerVerb::List => {
                let logins = super::logins(&app.catalog)?;
                let users = logins.iter().map(|login| match &login.username {
                    Some(Value::Text(name)) => (login.host.as_str(), name.expose()),
                    _ => (login.host.as_str(), ""),
                });
                Ok(docker::listing(users).into())
            }
        }
    }

    /// The user name and the secret.
    fn resolve(&self, app: &App, login: &HostLogin) -> Result<(Secret, Secret)> {
        app.engine.output(self.options.serving.demand(), |cx| {
            let username = login.username.as_ref().map(|name| cx.token(name)).transpose()?;
            Ok((username.unwrap_or_default(), cx.value(&login.secret)?))
        })
    }
}
