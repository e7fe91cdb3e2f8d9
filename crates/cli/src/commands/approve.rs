//! `freshcred approve`.

use clap::Args;
use freshcred_core::engine::approvals::{self, Open};
use freshcred_core::engine::withheld::LENDER;
use freshcred_core::{Error, Result, duration, os, text};

use crate::app::{App, Common, Inputs, Output, ask_to_agree};

/// Answer a borrower's request for a credential, or allow your own use of one with `confirm`
#[derive(Args)]
#[command(after_help = "\
It needs a terminal. If a name could mean more than one request, it asks about each.

Examples:
  freshcred approve
  freshcred approve staging-admin
  freshcred approve staging-admin --deny")]
pub(crate) struct Approve {
    /// Credentials of the config [default: list who is waiting]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Refuse, and take back any earlier approval
    #[arg(long, requires = "names")]
    deny: bool,
}

impl Approve {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        if os::is_set(LENDER) {
            return Err(Error::refused("a borrower cannot approve")
                .hint(format!("run this beside the lender, in a terminal that has no {LENDER}")));
        }
        if !self.names.is_empty() && os::terminal().is_none() {
            return Err(Error::refused("only a person can answer, and there is no terminal")
                .hint("run this in one"));
        }
        Inputs::open_leniently(common, |app| {
            let open = approvals::open(&app.engine);
            let mut lines = Vec::new();
            if self.names.is_empty() {
                lines.extend(open.iter().filter(|one| one.is_waiting).map(describe));
                lines.extend(
                    lines.is_empty().then(|| "Nobody is waiting for an approval.".to_owned()),
                );
            }
            for name in &self.names {
                self.answer(app, name, &open, &mut lines)?;
            }
            Ok(String::from_iter(lines.iter().map(|line| text::printable(line) + "\n")).into())
        })
    }

    fn answer(&self, app: &App, name: &str, open: &[Open], lines: &mut Vec<String>) -> Result<()> {
        let is_meant = |one: &&Open| {
            one.approval.name == name
                && one.approval.lender.is_some()
                && (one.is_waiting || self.deny)
        };
        let (borrowers, definition) =
            (Vec::from_iter(open.iter().filter(is_meant)), app.definition(name));
        let guards = Vec::from_iter(definition.iter().flat_map(|own| own.guards()));
        if borrowers.is_empty() && guards.is_empty() {
            app.catalog.credential(name)?;
            let error =
                Error::other("no borrower is waiting for it, and it has no `confirm`").about(name);
            return Err(error.hint(
                "have the borrower ask again with a longer --timeout, and run this meanwhile",
            ));
        }
        // A yes that was meant for one's own use must not reach a borrower, nor the other way round.
        let is_own_waiting = |one: &Open| {
            one.is_waiting
                && one.approval.lender.is_none()
                && guards.iter().any(|guard| guard.name == one.approval.name)
        };
        let is_clear = match borrowers.len() {
            _ if self.deny => true,
            // A borrower's request may have been withdrawn a moment ago.
            0 => open.iter().any(is_own_waiting) || !is_under_on_approval(app, name),
            1 => guards.is_empty(),
            _ => false,
        };
        let ask = |question: String| {
            let is_yes = is_clear || ask_to_agree(&question, &|| false) == Some(true);
            if os::was_interrupted_at_prompt() { Err(Error::cancelled()) } else { Ok(is_yes) }
        };
        let outcome = |name: &str, who: &str, span, is_approved| match is_approved {
            true => format!("`{name}` is approved for {who}, for {}", duration::format(span)),
            false => format!("`{name}` is denied to {who}"),
        };
        let mut is_for_borrower = false;
        for one in &borrowers {
            let is_approved = ask(format!("{}. Allow it?", describe(one)))? && !self.deny;
            one.answer(&app.engine, is_approved)?;
            is_for_borrower |= is_approved;
            lines.push(outcome(name, &one.approval.asker, one.approval.span, is_approved));
        }
        if !guards.is_empty()
            && !is_for_borrower
            && ask(format!("Allow your own programs, and no borrower, to use `{name}`?"))?
        {
            for guard in guards {
                app.engine.answer_for_own_use(guard, !self.deny)?;
                let span = guard.policy.confirm.unwrap_or_default();
                lines.push(outcome(&guard.name, "your own programs", span, !self.deny));
            }
        }
        Ok(())
    }
}

fn is_under_on_approval(app: &App, name: &str) -> bool {
    let names_of = |set| app.catalog.named("env", set, "env set")?.texts("on_approval");
    app.catalog.names("env").into_iter().flat_map(names_of).flatten().any(|listed| listed == name)
}

fn describe(Open { approval, .. }: &Open) -> String {
    format!(
        "{} asks for `{}`, for {}",
        approval.asker,
        approval.name,
        duration::format(approval.span)
    )
}
