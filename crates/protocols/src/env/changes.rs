//! The lines that change one variable of an environment that exists already.

use super::{Format, SPECIAL_IN_SHELL, Variable, backslashed, is_among, powershell_string};
use freshcred_core::shell::posix_word;

/// The start of the name of a shell's own variable that keeps an earlier value.
const SAVED: &str = "_freshcred_earlier_";

impl Format {
    pub fn is_shell(self) -> bool {
        matches!(self, Self::Sh | Self::Fish | Self::PowerShell)
    }

    /// Whether it changes the caller's environment. The others describe a new one.
    pub fn changes_environment(self) -> bool {
        !matches!(self, Self::Systemd | Self::Dotenv | Self::Json)
    }

    /// Whether every reader of this format lets a script change the variable.
    pub fn can_change(self, name: &str) -> bool {
        let is_special = SPECIAL_IN_SHELL.iter().any(|(_, _, names)| is_among(name, names));
        self.check_name(name).is_ok() && !(self == Self::Sh && is_special)
    }

    /// Exports a value that needs no mask.
    pub fn set(self, name: &str, value: &str) -> String {
        self.assignment(&Variable { name: name.into(), value: value.into(), secrets: Vec::new() })
    }

    /// Removes a variable. A CI system cannot do that, so there it is made empty.
    pub fn unset(self, name: &str) -> String {
        match self {
            Self::Sh => format!("unset -v {name};\n"),
            // A universal variable is shared with other shells, so it is only hidden.
            Self::Fish => format!("set -eg {name}; not set -qx {name}; or set -gx {name} '';\n"),
            Self::PowerShell => format!("$env:{name} = $null;\n"),
            _ => self.set(name, ""),
        }
    }

    /// Makes a shell keep a variable's value where the commands that it runs cannot read it.
    pub fn save(self, name: &str) -> String {
        match self {
            // Under `set -a`, an assignment would export it.
            Self::Sh => {
                let save = format!("{SAVED}{name}=${{{name}-}}");
                format!("case $- in *a*) set +a; {save}; set -a;; *) {save};; esac;\n")
            }
            Self::Fish => format!("set -gu {SAVED}{name} ${name};\n"),
            Self::PowerShell => format!("$global:{SAVED}{name} = $env:{name};\n"),
            _ => String::new(),
        }
    }

    /// Exports the value that [`Self::save`] kept. If this shell has none, removes the variable.
    pub fn restore(self, name: &str) -> String {
        let (saved, unset) = (format!("{SAVED}{name}"), self.unset(name));
        match self {
            Self::Sh => format!(
                "if [ -n \"${{{saved}+x}}\" ]; then export {name}=\"${saved}\"; unset -v {saved}; \
                 else {unset}fi;\n"
            ),
            Self::Fish => {
                format!(
                    "if set -q {saved}; set -gx {name} ${saved}; set -eg {saved}; else; {unset}end;\n"
                )
            }
            Self::PowerShell => format!(
                "if (Test-Path variable:global:{saved}) {{ $env:{name} = $global:{saved}; \
                 Remove-Variable {saved} -Scope Global }} else {{ {unset}}}\n"
            ),
            _ => unset,
        }
    }

    /// The line that makes a shell run a command, and load what that prints.
    pub fn load_output_of(self, command: &[String]) -> String {
        let line = |quote: fn(&str) -> String| {
            command.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
        };
        match self {
            Self::Fish => {
                format!("{} | source\n", line(|word| format!("'{}'", backslashed(word, "\\'"))))
            }
            Self::PowerShell => {
                format!("& {} | Out-String | Invoke-Expression\n", line(powershell_string))
            }
            _ => format!("eval \"$({} || echo false)\"\n", line(posix_word)),
        }
    }
}
