//! `freshcred completions`. A shell's script only passes on what has been typed and shows the
//! answer, so it knows every command and name without being made again.
//!
//! clap_complete has such scripts too, but they insert a name unquoted or evaluate the line.

mod bash;
mod candidates;

use clap::{Args, Command, ValueEnum};
use freshcred_core::Result;

use crate::app::binary::read_stdin;
use crate::app::{Common, Output};

/// Print a shell's script for tab completion of commands, flags, credentials and sets
#[derive(Args)]
#[command(after_help = "\
Examples, each for that shell's start-up file:
  eval \"$(freshcred completions bash)\"
  eval \"$(freshcred completions zsh)\"    # after compinit
  freshcred completions fish | source
  freshcred completions powershell | Out-String | Invoke-Expression")]
pub(crate) struct Completions {
    /// The shell that will load it
    shell: Shell,
    /// For the scripts: complete the words on stdin, which are one to a line
    #[arg(long, hide = true)]
    answer: bool,
}

#[derive(ValueEnum, Clone, Copy)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Completions {
    pub(crate) fn run(self, common: Common, programs: Vec<Command>) -> Result<Output> {
        if !self.answer {
            return Ok(self.shell.script(&programs).into());
        }
        let request = read_stdin()?;
        if let Shell::Bash = self.shell {
            return Ok(bash::answer(request.expose(), common, programs).into());
        }
        let words: Vec<_> = request.expose().lines().map(str::to_owned).collect();
        let line = |(word, help): (String, String)| match self.shell {
            Shell::Zsh => {
                let word = word.replace('\\', r"\\").replace(':', r"\:");
                if help.is_empty() { format!("{word}\n") } else { format!("{word}:{help}\n") }
            }
            _ => format!("{word}\t{help}\n"),
        };
        let found = candidates::find(&words, common, programs);
        Ok(found.into_iter().map(line).collect::<String>().into())
    }
}

impl Shell {
    fn script(self, programs: &[Command]) -> String {
        let script = match self {
            Self::Bash => include_str!("freshcred.bash"),
            Self::Zsh => include_str!("freshcred.zsh"),
            Self::Fish => include_str!("freshcred.fish"),
            Self::Powershell => include_str!("freshcred.ps1"),
        };

        let names: Vec<_> = programs.iter().map(Command::get_name).collect();
        script.replace("PROGRAMS", &names.join(" "))
    }
}
