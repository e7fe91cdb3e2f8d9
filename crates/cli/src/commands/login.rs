use clap::Args;
use freshcred_core::{Demand, Force, Result, duration, text};

use crate::app::{Common, Inputs, Interactive, Output, Serving};
use crate::commands::next_login::{self, NextLogin};

/// Obtain a credential now, asking you if it must; prints no secret
#[derive(Args)]
#[command(after_help = "\
It also lifts a back-off, and lets a refused password be tried again.
Where a person logs in, it starts a new login, so you can become somebody else.

Example:
  freshcred login vault")]
pub(crate) struct LoginCommand {
    /// A credential of the config
    name: String,
    #[command(flatten)]
    serving: Serving,
}

impl LoginCommand {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let inputs = Inputs::load(common)?;
        // Whoever runs this is there, terminal or not.
        let app = inputs.open(match self.serving.interactive()? {
            Interactive::Auto => Interactive::Always,
            chosen => chosen,
        })?;
        let demand = Demand {
            force: Force::Replace,
            new_login: true,
            is_for_parent: true,
            ..self.serving.demand()
        };
        let served = app.engine.get(&app.catalog.credential(&self.name)?, demand)?;
        let who = served
            .credential
            .display_name
            .as_ref()
            .map(|who| format!(" as {who}"))
            .unwrap_or_default();
        let life = served
            .stated_expiry()
            .map(|expiry| format!(" for {}", duration::format(expiry.since(app.engine.now()))));
        let logins = next_login::logins(&app, &self.name);
        let own = logins.iter().find(|report| report.entry.holds(&served.credential.id));
        let next = own
            .and_then(|own| NextLogin::of(&served.definition, Some(own), app.engine.now()))
            .map(|next| format!("; next login: {}", next.in_words()));
        let (life, next) = (life.unwrap_or_default(), next.unwrap_or_default());
        let line = format!("{} is valid{who}{life}{next}", self.name);
        Ok((text::printable(&line) + "\n").into())
    }
}
