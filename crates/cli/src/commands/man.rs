//! Man pages, made from the same definitions as `--help`.

use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use clap::{Args, Command};
use freshcred_core::{Error, Result};

use crate::app::Output;

const EXIT_STATUS: &str = "\
.SH \"EXIT STATUS\"
.IP 64
The command line is wrong.
.IP 69
The issuer is unavailable, or something timed out.
.IP 77
The issuer refused, or a login is needed.
.IP 78
The config is wrong, or an input is missing.
.IP 1
Anything else.
.PP
\\fBfreshcred exec\\fR returns its command's status, and a helper returns what its tool's protocol requires.
";

/// Write a man page for each program and command
#[derive(Args)]
#[command(after_help = "\
Example:
  freshcred man ~/.local/share/man/man1")]
pub(crate) struct Man {
    /// The folder, which is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub(crate) fn run(self, programs: Vec<Command>) -> Result<Output> {
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, &error))?;
        for program in programs {
            let mut program = program.disable_help_subcommand(true);
            program.build();
            self.write(&program)?;
        }
        Ok(Output::default())
    }

    fn write(&self, command: &Command) -> Result<()> {
        let name = command.get_display_name().unwrap_or(command.get_name());
        let path = self.folder.join(format!("{name}.1"));
        let written = page(command).and_then(|page| fs::write(&path, page));
        written.map_err(|error| unwritable(&path, &error))?;
        command.get_subcommands().try_for_each(|inner| self.write(inner))
    }
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    let man = clap_mangen::Man::new(command.clone())
        .date(env!("CARGO_PKG_VERSION"))
        .source("freshcred")
        .manual("freshcred manual");
    // In parts, since clap_mangen's synopsis leaves out `--`, and it runs the examples together.
    let (mut page, usage) = (Vec::new(), command.clone().render_usage().to_string());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    writeln!(page, ".SH SYNOPSIS\n{}", escaped(usage.trim_start_matches("Usage: ")))?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    writeln!(page, ".SH EXAMPLES")?;
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        let text = escaped(line);
        match line {
            "Example:" | "Examples:" => {}
            "" => writeln!(page, ".PP")?,
            _ if line.starts_with(' ') => writeln!(page, ".EX\n{text}\n.EE")?,
            _ => writeln!(page, "{text}")?,
        }
    }
    page.extend(EXIT_STATUS.as_bytes());
    if command.get_name() != "freshcred" {
        writeln!(page, ".SH \"SEE ALSO\"\n.BR freshcred (1)")?;
    }
    Ok(page)
}

fn escaped(line: &str) -> String {
    format!(r"\&{}", line.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq"))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::io("write", path, error).hint("name a folder that you can write to")
}
