//! Environment variables, as shells and CI systems read them.

use freshcred_core::{Error, Result, Secret};

/// On Linux one variable of this size, name included, makes every later exec fail.
const VARIABLE_LIMIT: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sh,
    Json,
}

pub struct Variable {
    pub name: String,
    pub value: Secret,
}

impl Format {
    pub const NAMES: [(&str, Self); 2] = [("sh", Self::Sh), ("json", Self::Json)];

    /// Everything or nothing: a variable that the format cannot carry is refused first.
    pub fn render(self, variables: &[Variable]) -> Result<Secret> {
        variables.iter().try_for_each(|variable| self.check(variable))?;
        let text: String = match self {
            Self::Sh => variables
                .iter()
                .map(|Variable { name, value }| {
                    format!("export {name}='{}';\n", value.expose().replace('\'', r"'\''"))
                })
                .collect(),
            Self::Json => {
                let members = variables
                    .iter()
                    .map(|variable| (variable.name.clone(), variable.value.expose().into()));
                format!("{}\n", serde_json::Value::Object(members.collect()))
            }
        };
        Ok(text.into())
    }

    /// What to print on failure. `eval` of nothing succeeds, and the script would go on.
    pub fn failure(self, code: u8) -> String {
        match self {
            Self::Sh => format!("(exit {code})\n"),
            Self::Json => String::new(),
        }
    }

    pub fn check_name(self, name: &str) -> Result<()> {
        let is_identifier = !name.starts_with(|c: char| c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if name.is_empty() || (self != Self::Json && !is_identifier) {
            return Err(Error::config(format!(
                "this format cannot carry a variable named `{name}`"
            ))
            .hint("use letters, digits and `_`"));
        }
        Ok(())
    }

    fn check(self, Variable { name, value }: &Variable) -> Result<()> {
        self.check_name(name)?;
        let refuse = |cause: &str| Err(Error::config(format!("the variable `{name}` {cause}")));
        if value.expose().contains('\0') {
            return refuse("has a NUL byte, which no environment can hold");
        }
        if name.len() + value.expose().len() + 2 > VARIABLE_LIMIT {
            return refuse("is larger than the 128 KiB that a process can be given");
        }
        Ok(())
    }
}
