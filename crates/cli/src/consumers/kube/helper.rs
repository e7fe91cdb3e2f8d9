//! `freshcred-kube`: a kubeconfig's exec plugin.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use freshcred_core::config::Setting;
use freshcred_core::engine::{Answer, Question};
use freshcred_core::{Definition, Error, Result, Timestamp, duration, os};
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo, PLUGIN_EXPIRY, PLUGIN_VERSION};
use freshcred_run::socket::Socket;
use freshcred_run::supplier::Supplier as _;

use super::server::Mismatch;
use crate::app::config::inline_definition;
use crate::app::{Binary, HelperOptions, Inputs, Output, from_user};

/// As the first argument, also makes `freshcred` this helper, so that a run needs no other binary.
pub(crate) const SOCKET_FLAG: &str = "--socket";

/// Serve a credential to kubectl, or cache another exec plugin
#[derive(Parser, Default)]
#[command(name = Self::NAME, version, after_help = "\
Examples, as `args` in a kubeconfig:
  [prod]
  [--, aws, eks, get-token, --cluster-name, prod]")]
pub struct KubeHelper {
    /// A credential of the config
    #[arg(required_unless_present = "command", conflicts_with_all = ["vary_env", "vary_file", "cache_for", "max_age"])]
    pub(super) name: Option<String>,
    /// Let NAME go to SERVER, for as long as the config says that its cluster is at OWN
    #[arg(long, num_args = 2, value_names = ["SERVER", "OWN"], requires = "name")]
    pub(super) same_cluster: Vec<String>,
    /// Run the other plugin in place of NAME while one of these variables is set
    #[arg(long, value_name = "VARIABLES", value_delimiter = ',', requires_all = ["name", "command"])]
    unless_set: Vec<String>,
    /// Ask the run with this socket, as the kubeconfig of `refreshing` does
    #[arg(long, value_name = "PATH", requires = "name", conflicts_with = "command")]
    socket: Option<PathBuf>,
    /// The only variables that decide whose credential the plugin prints; * is a wildcard
    #[arg(long, value_name = "GLOB")]
    vary_env: Vec<String>,
    /// A file whose content also decides whose credential the plugin prints
    #[arg(long, value_name = "PATH")]
    vary_file: Vec<PathBuf>,
    /// How long to keep an answer that states no expiry [default: not at all]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    cache_for: Option<Duration>,
    /// The longest time to keep any answer, whatever its expiry
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(super) max_age: Option<Duration>,
    /// Another exec plugin and its arguments
    #[arg(last = true)]
    pub(super) command: Vec<String>,
    #[command(flatten)]
    pub(super) options: HelperOptions,
}

impl Binary for KubeHelper {
    const NAME: &str = "freshcred-kube";

    fn parse_without_flags(words: &[&str]) -> Option<Self> {
        let [name] = words else { return None };
        Some(Self { name: Some((*name).to_owned()), ..Self::default() })
    }

    /// The forms that `setup kube --wrap` and `init` write.
    fn parse_with_usual_flags(words: &[&str]) -> Option<Self> {
        let mut call = Self::default();
        let command = match words {
            [SOCKET_FLAG, socket, name] => {
                (call.socket, call.name) = (Some(socket.into()), Some((*name).to_owned()));
                return Some(call);
            }
            ["--", command @ ..] => command,
            ["--max-age", age, "--", command @ ..] => {
                call.max_age = Some(duration::parse(age).ok()?);
                command
            }
            ["--unless-set", variables, name, "--", command @ ..] if !name.starts_with('-') => {
                call.unless_set = variables.split(',').map(str::to_owned).collect();
                call.name = Some((*name).to_owned());
                command
            }
            _ => return None,
        };
        call.command = command.iter().map(|word| (*word).to_owned()).collect();
        (!command.is_empty()).then_some(call)
    }

    fn run(mut self) -> Result<Output> {
        if self.name.is_some() && !self.command.is_empty() && self.unless_set.is_empty() {
            let error = Error::usage("both a credential and another plugin are named");
            return Err(error.hint("write [NAME] or [--, COMMAND, …]"));
        }
        if self.unless_set.iter().any(|variable| os::is_set(variable)) {
            self.name = None;
        }
        let mut info = ExecInfo::parse(os::var(EXEC_INFO)?.as_deref())?;
        let question = Question {
            name: self.name.clone().unwrap_or_default(),
            demand: self.options.serving.demand(),
            // kubectl asks again early when the cluster rejects a token.
            caller: os::caller(),
            server: info.cluster.take(),
            timeout: self.options.common.timeout()?,
            ..Question::default()
        };
        let lender = || Socket::of_lender().filter(|_| self.name.is_some());
        let (name, answer) = match self.socket.take().map(Socket).or_else(lender) {
            Some(socket) => (question.name.clone(), socket.supply(&question)?),
            None => self.ask_engine(&question, &mut info)?,
        };
        let reply = info.reply(&answer.fields, answer.return_at);
        Ok(reply.map_err(|error| error.about(&name))?.into())
    }
}

impl KubeHelper {
    /// Returns the credential's name with the answer.
    fn ask_engine(&self, question: &Question, info: &mut ExecInfo) -> Result<(String, Answer)> {
        let inputs = Inputs::load(self.options.common.clone())?;
        let app = inputs.open(self.options.serving.interactive()?)?;
        let Some(name) = &self.name else {
            let plugin = self.wrapped()?;
            let (mut answer, sources) = app.supply_from(&plugin, question)?;
            for notes in sources.iter().map(|served| &served.credential.renewal_data) {
                answer.return_at =
                    answer.return_at.or_else(|| Timestamp::parse(notes.expose(PLUGIN_EXPIRY)));
                if let (false, Some(version)) = (os::is_set(EXEC_INFO), notes.get(PLUGIN_VERSION)) {
                    info.assume_version(version.expose());
                }
            }
            app.catalog.drop_before_exit();
            return Ok((plugin.name.clone(), answer));
        };
        if let Some(server) = question.server["server"].as_str()
            && let Some(mismatch) = Mismatch::find(&app.catalog, name, server, &self.same_cluster)?
        {
            return Err(mismatch.error());
        }
        let answer = app.supply(question)?;
        app.catalog.drop_before_exit();
        Ok((name.clone(), answer))
    }

    fn wrapped(&self) -> Result<Arc<Definition>> {
        let absolute = |path: &Path| {
            from_user(path)?.into_os_string().into_string().map_err(|whole| {
                Error::usage(format!("the path {} is not UTF-8", whole.display()))
                    .hint("define the plugin in the config, with `source = \"command\"`")
            })
        };
        let mut command = self.command.clone();
        if command[0].contains(std::path::is_separator) {
            command[0] = absolute(command[0].as_ref())?;
        }
        let files = self.vary_file.iter().map(|path| absolute(path)).collect::<Result<Vec<_>>>()?;
        let mut settings = vec![
            ("source", Setting::Text("command".to_owned())),
            ("command", Setting::List(command.clone())),
            ("vary_files", Setting::List(files)),
        ];
        if !self.vary_env.is_empty() {
            settings.push(("vary_env", Setting::List(self.vary_env.clone())));
        }
        for (key, span) in [("cache_for", self.cache_for), ("max_age", self.max_age)] {
            if let Some(span) = span {
                settings.push((key, Setting::Text(format!("{}ms", span.as_millis()))));
            }
        }
        let name = Path::new(&command[0]).file_name().unwrap_or_default();
        inline_definition(&name.to_string_lossy(), settings)
    }
}
