//! Questions to the person at the terminal. None is about a secret, so answers are echoed.

use std::io::{self, IsTerminal as _, Write as _};

use freshcred_core::{Error, Result, text};

pub(super) struct Questions {
    takes_defaults: bool,
}

impl Questions {
    pub(super) fn new(takes_defaults: bool) -> Result<Self> {
        if !takes_defaults && !io::stdin().is_terminal() {
            return Err(Error::usage(
                "init has questions, and there is no terminal to ask them on",
            )
            .hint("add --yes to take the defaults, or --dry-run to see them"));
        }
        Ok(Self { takes_defaults })
    }

    /// An empty answer stands for `default`.
    pub(super) fn ask(&self, question: &str, default: &str) -> Result<String> {
        if self.takes_defaults {
            return Ok(default.to_owned());
        }
        let shown = if default.is_empty() { String::new() } else { format!(" [{default}]") };
        let _ = write!(io::stderr(), "{} ", text::printable(&format!("{question}{shown}")));
        let mut line = String::new();
        match io::stdin().read_line(&mut line) {
            Ok(0) => Err(Error::other("the question got no answer, so init stops here")
                .hint("run it again, or add --yes to take the defaults")),
            Ok(_) if line.trim().is_empty() => Ok(default.to_owned()),
            Ok(_) => Ok(line.trim().to_owned()),
            Err(error) => Err(Error::other(format!("cannot read the answer: {error}"))),
        }
    }

    /// Asks until the answer starts exactly one of `choices`. The first is the default.
    pub(super) fn choose<'c>(&self, question: &str, choices: &[&'c str]) -> Result<&'c str> {
        let question = format!("{question} ({})", choices.join(", "));
        loop {
            let answer = self.ask(&question, choices[0])?.to_lowercase();
            let mut fitting = choices.iter().filter(|choice| choice.starts_with(&answer));
            if let (Some(choice), None) = (fitting.next(), fitting.next()) {
                return Ok(choice);
            }
        }
    }

    pub(super) fn confirm(&self, question: &str) -> Result<bool> {
        Ok(self.choose(question, &["yes", "no"])? == "yes")
    }
}
