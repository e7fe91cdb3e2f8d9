use std::path::PathBuf;

use clap::{Args, ValueEnum};
use freshcred_core::engine::Question;
use freshcred_core::{Fields, Result};
use freshcred_protocols::aws;
use freshcred_run::socket::Socket;
use freshcred_run::supplier::Supplier as _;
use serde_json::json;

use super::job_log;
use crate::app::{Common, Inputs, Output, Serving};
use crate::consumers::aws::refuse_copies;

/// Print one field of a credential
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred get vault
  freshcred get web --field certificate
  freshcred get deploy --min-ttl 20m --format json")]
pub(crate) struct Get {
    /// A credential of the config
    name: String,
    /// The field to print [default: token]
    #[arg(long)]
    field: Option<String>,
    /// How to print it
    #[arg(long, default_value = "text")]
    format: GetFormat,
    /// Ask the run with this socket, as the AWS profile of `refreshing` does
    #[arg(long, value_name = "PATH", conflicts_with_all = ["min_ttl", "refresh"])]
    socket: Option<PathBuf>,
    #[command(flatten)]
    serving: Serving,
}

#[derive(ValueEnum, Clone, Copy, Default)]
enum GetFormat {
    /// The field and a newline
    #[default]
    Text,
    /// The fields and the expiry
    Json,
    /// For credential_process in ~/.aws/config
    Aws,
}

impl Get {
    pub(crate) fn token_of(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// The call that `setup aws` writes.
    pub(crate) fn for_aws(name: &str) -> Self {
        Self { format: GetFormat::Aws, ..Self::token_of(name) }
    }

    pub(crate) fn asking_run(self, socket: &str) -> Self {
        Self { socket: Some(socket.into()), ..self }
    }

    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let question = Question {
            name: self.name.clone(),
            demand: self.serving.demand(),
            timeout: common.timeout()?,
            ..Question::default()
        };
        let answer = match self.socket.clone().map(Socket).or_else(Socket::of_lender) {
            Some(socket) => socket.supply(&question)?,
            None => {
                let inputs = Inputs::load(common)?;
                let app = inputs.open(self.serving.interactive()?)?;
                if matches!(self.format, GetFormat::Aws) {
                    refuse_copies(&app.catalog, &self.name)?;
                }
                app.supply(&question).inspect(|_| app.catalog.drop_before_exit())?
            }
        };
        let text = match (self.format, &self.field) {
            // PEM has its own newline.
            (GetFormat::Text, field) => {
                let text =
                    answer.field(&self.name, field.as_deref().unwrap_or(Fields::TOKEN))?.expose();
                text.strip_suffix("-----\n")
                    .map_or_else(|| text.to_owned(), |pem| format!("{pem}-----"))
            }
            (GetFormat::Json, field) => {
                let fields = match field {
                    Some(name) => {
                        &Fields::default().with(name, answer.field(&self.name, name)?.clone())
                    }
                    None => &answer.fields,
                };
                let expires_at = answer.stated_expiry().map(|expiry| expiry.to_string());
                json!({ "fields": fields, "expires_at": expires_at }).to_string()
            }
            (GetFormat::Aws, _) => aws::process_output(&answer.fields, answer.expires_at)
                .map_err(|error| error.about(&self.name))?,
        };
        let printed = answer.fields.iter().filter(|(name, _)| match (self.format, &self.field) {
            (GetFormat::Text, None) => *name == Fields::TOKEN,
            (GetFormat::Aws, _) | (GetFormat::Json, None) => true,
            (_, Some(field)) => name == field,
        });
        job_log::mask(printed.map(|(_, secret)| secret))?;
        Ok((text + "\n").into())
    }
}
