//! Environment variables, as shells and CI systems read them.

mod changes;

use std::collections::BTreeSet;
use std::fmt::Write as _;

use freshcred_core::shell::single_quoted;
use freshcred_core::{Digest, Error, Result, Secret, dotenv};

/// On Linux one variable of this size, name included, makes every later exec fail.
pub const VARIABLE_LIMIT: usize = 128 << 10;

/// Variable names that one POSIX shell reserves: it would ignore the value, or act on it. Each row
/// has the shell, a variable that only this shell sets, and the names.
const SPECIAL_IN_SHELL: [(&str, &str, &str); 2] = [
    (
        "zsh",
        "ZSH_VERSION",
        "USERNAME GID EGID ARGC HISTCMD LINENO RANDOM TTYIDLE aliases argv builtins cdpath commands \
         fignore fpath functions history mailpath manpath modules options parameters path \
         pipestatus psvar signals watch",
    ),
    ("bash", "BASH_VERSION", "BASHPID DIRSTACK EPOCHSECONDS GROUPS HISTCMD LINENO RANDOM SRANDOM"),
];

const SPECIAL_IN_FISH: &str = "_ FISH_VERSION PWD SHLVL fish_kill_signal fish_killring fish_pid \
    history hostname pipestatus status status_generation umask version";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sh,
    Fish,
    PowerShell,
    /// What goes into `$GITHUB_ENV`. [`github_masks`] comes first.
    GitHub,
    Azure,
    Systemd,
    Dotenv,
    Json,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub value: Secret,
    /// The parts of the value that a log must not show.
    pub secrets: Vec<Secret>,
}

impl Variable {
    /// Fails unless the variable fits in a process's environment.
    pub fn check(&self) -> Result<()> {
        Format::Json.check_name(&self.name)?;
        if self.value.expose().is_empty() && self.name.starts_with("TF_TOKEN_") {
            let cause = format!("{} is empty, and Terraform would still send it", self.name);
            return Err(Error::config(cause).hint("check its source"));
        }
        if self.value.expose().contains('\0') {
            return Err(self.refusal("has a NUL byte, which no environment can hold"));
        }
        if self.name.len() + self.value.expose().len() + 2 > VARIABLE_LIMIT {
            return Err(self.refusal("is larger than the 128 KiB that a process can be given"));
        }
        Ok(())
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::config(format!("the variable `{}` {cause}", self.name))
            .hint("pass it through `freshcred exec`, with `as_file = true`")
    }
}

impl Format {
    pub const NAMES: [(&str, Self); 8] = [
        ("sh", Self::Sh),
        ("fish", Self::Fish),
        ("powershell", Self::PowerShell),
        ("github", Self::GitHub),
        ("azure", Self::Azure),
        ("systemd", Self::Systemd),
        ("dotenv", Self::Dotenv),
        ("json", Self::Json),
    ];

    /// What `--format` calls it.
    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, format)| *format == self).map_or("", |(name, _)| name)
    }

    /// Renders `first` and then all the variables, or fails if the format cannot carry one of them.
    pub fn render(self, first: String, variables: &[Variable]) -> Result<Secret> {
        variables.iter().try_for_each(|variable| self.check(variable))?;
        if self == Self::Json {
            let members = variables
                .iter()
                .map(|variable| (variable.name.clone(), variable.value.expose().into()));
            return Ok(format!("{}\n", serde_json::Value::Object(members.collect())).into());
        }
        let mut script = first;
        script.extend(variables.iter().map(|variable| self.assignment(variable)));
        if self == Self::Sh {
            script = refusing_special_names(script, variables);
        }
        Ok(script.into())
    }

    /// What to print on failure. `eval` of nothing succeeds, and the script would go on.
    pub fn failure(self, code: u8) -> String {
        match self {
            Self::Sh => format!("(exit {code})\n"),
            Self::Fish => "false\n".to_owned(),
            Self::PowerShell => format!("throw 'freshcred failed with exit code {code}'\n"),
            Self::GitHub | Self::Azure | Self::Systemd | Self::Dotenv | Self::Json => String::new(),
        }
    }

    pub fn check_name(self, name: &str) -> Result<()> {
        let is_identifier = dotenv::is_identifier(name);
        let is_carried = match self {
            Self::Json => !name.contains(['=', '\0']),
            // The runner refuses this one, and only after the step has succeeded.
            Self::GitHub => is_identifier && !name.eq_ignore_ascii_case("NODE_OPTIONS"),
            // The shell would refuse to assign these, and go on.
            Self::Sh => {
                is_identifier
                    && !["UID", "EUID", "PPID", "BASHOPTS", "SHELLOPTS", "BASH_VERSINFO", "status"]
                        .contains(&name)
            }
            Self::Fish => is_identifier && !is_among(name, SPECIAL_IN_FISH),
            _ => is_identifier,
        };
        if name.is_empty() || !is_carried {
            let error =
                Error::config(format!("this format cannot carry a variable named `{name}`"));
            return Err(error.hint(
                "use letters, digits and `_`, and no name that the shell reserves: list a secret's \
                 key under `unset` and export it by another name, or use `freshcred exec`",
            ));
        }
        Ok(())
    }

    fn check(self, variable: &Variable) -> Result<()> {
        self.check_name(&variable.name)?;
        variable.check()?;
        let value = variable.value.expose();
        let is_noncharacter = |c: char| {
            matches!(c, '\u{FEFF}' | '\u{FDD0}'..='\u{FDEF}') || u32::from(c) & 0xFFFE == 0xFFFE
        };
        let cause = match self {
            Self::Dotenv => return dotenv::line(&variable.name, value).map(drop),
            Self::GitHub | Self::Systemd if value.contains('\r') => {
                "has a carriage return, which this format cannot carry"
            }
            Self::Systemd if value.contains(is_noncharacter) => {
                "has a character that systemd refuses"
            }
            Self::Azure if !variable.secrets.is_empty() && value.contains(['\r', '\n']) => {
                "is a secret of several lines, which Azure Pipelines cannot mask"
            }
            _ => return Ok(()),
        };
        Err(variable.refusal(cause))
    }

    fn assignment(self, Variable { name, value, secrets }: &Variable) -> String {
        let value = value.expose();
        match self {
            Self::Sh | Self::Json => format!("export {name}={};\n", single_quoted(value)),
            Self::Fish => format!("set -gx {name} '{}';\n", backslashed(value, "\\'")),
            Self::PowerShell => format!("$env:{name} = {};\n", powershell_string(value)),
            Self::Systemd => format!("{name}=\"{}\"\n", backslashed(value, "\\\"`$")),
            Self::Dotenv => dotenv::line(name, value).unwrap_or_default(),
            Self::GitHub => {
                // A value cannot contain its own digest, so it cannot end the block early.
                let delimiter = Digest::of(&[value]);
                format!("{name}<<END_{delimiter}\n{value}\nEND_{delimiter}\n")
            }
            Self::Azure => {
                // The agent does not mask the parts of a secret by itself.
                let parts = secrets.iter().filter(|part| part.expose() != value);
                let masks: String = parts
                    .map(|part| format!("##vso[task.setsecret]{}\n", azure_data(part.expose())))
                    .collect();
                let property = if !secrets.is_empty() {
                    ";issecret=true"
                } else if name.contains(|c: char| c.is_ascii_lowercase()) {
                    // Later steps would otherwise get the name in upper case.
                    ";preservecase=true"
                } else {
                    ""
                };
                format!(
                    "{masks}##vso[task.setvariable variable={name}{property}]{}\n",
                    azure_data(value)
                )
            }
        }
    }
}

/// The commands that hide each line of each secret in a GitHub Actions log.
pub fn github_masks<'s>(secrets: impl IntoIterator<Item = &'s Secret>) -> Secret {
    let lines = secrets.into_iter().flat_map(|secret| secret.expose().split(['\r', '\n']));
    let lines: BTreeSet<&str> = lines.map(str::trim).filter(|line| !line.is_empty()).collect();
    lines
        .into_iter()
        .map(|line| format!("::add-mask::{}\n", line.replace('%', "%25")))
        .collect::<String>()
        .into()
}

/// Makes a script fail, and export nothing, in a shell that cannot take one of its variables. Only
/// the script can tell which shell runs it.
fn refusing_special_names(mut script: String, variables: &[Variable]) -> String {
    for (shell, marker, names) in SPECIAL_IN_SHELL {
        if let Some(Variable { name, .. }) = variables.iter().find(|own| is_among(&own.name, names))
        {
            let message = format!(
                "freshcred: {shell} keeps the variable {name} for itself; rename it, or use freshcred exec"
            );
            let code = Error::config("").exit_code();
            script = format!(
                "if [ -n \"${{{marker}-}}\" ]; then echo '{message}' >&2; (exit {code}); else\n{script}fi;\n"
            );
        }
    }
    script
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

fn backslashed(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Printable ASCII only: PowerShell re-encodes a program's output, changes its line endings, and
/// takes curly quotes for quotes.
fn powershell_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ (b'"' | b'$' | b'`')) => quoted.extend(['`', byte.into()]),
            Ok(byte @ b' '..=b'~') => quoted.push(byte.into()),
            Ok(b'\n') => quoted.push_str("`n"),
            _ => drop(write!(quoted, "$([char]{unit})")),
        }
    }
    quoted + "\""
}

fn azure_data(text: &str) -> String {
    text.replace('%', "%AZP25").replace('\r', "%0D").replace('\n', "%0A")
}
