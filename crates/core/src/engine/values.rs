//! Turns the config's values into text, or into the bytes of a file.

use std::ffi::OsStr;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::context::Context;
use super::inputs;
use super::standing::SHORT_LIFE;
use super::target::PRODUCING;
use crate::cache::{PERSON_TIMEOUT, WaitReason};
use crate::{
    Error, Escape, Fields, Json, Layout, Part, Program, Result, SIZE_LIMIT, Secret, SecretBytes,
    Value, os, text,
};

/// How long a shell completion waits for a command.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(5);

impl Context<'_> {
    /// A value's text, exactly as it is. Use this for a password.
    pub fn value(&mut self, value: &Value) -> Result<Secret> {
        let secret = match value {
            Value::Text(text) => text.clone(),
            Value::Env { name, .. } => inputs::variable(self.request, name)?,
            Value::File { path, .. } => inputs::file(self.request, path)?,
            Value::Command { program, .. } => {
                let output = self.command_output(program)?;
                inputs::as_text(output.expose()).map_err(|cause| unreadable(program, cause))?
            }
            Value::Base64(_) => match str::from_utf8(self.bytes(value)?.expose()) {
                Ok(decoded) => decoded.into(),
                Err(_) => {
                    let error =
                        Error::config("a value with `base64 = true` does not decode to text");
                    return Err(error.hint("binary content can go only to a file set or `as_file`"));
                }
            },
            Value::Credential { definition, part } => {
                let (parent, fields) =
                    (self.shared_credential(definition)?, self.fields_in(value)?);
                let secret = part.render(&fields).map_err(|error| error.about(&definition.name))?;
                fields.iter().for_each(|(_, field)| self.conceal(field));
                if parent.stated_expiry().is_some_and(|end| end <= self.now() + SHORT_LIFE) {
                    self.conceal(&secret);
                    return Ok(secret);
                }
                secret
            }
            Value::Parameter(name) => return inputs::parameter(self.request, name),
            Value::Template(_) => {
                let parts = self.parts(value)?;
                return Ok(parts.iter().map(Secret::expose).collect::<String>().into());
            }
        };
        self.guard_value(&secret, Some(value));
        Ok(secret)
    }

    /// The fields that a value takes from a credential, as they are. Any other value has none.
    pub fn fields_in(&mut self, value: &Value) -> Result<Fields> {
        let Value::Credential { definition, part } = value else { return Ok(Fields::default()) };
        let served = self.shared_credential(definition)?;
        Ok(match part.field() {
            Some(name) => Fields::default().with(name, served.field(name)?.clone()),
            None => served.own_fields(),
        })
    }

    /// What a log must not show of a value that comes from a credential: each field, and any escaped
    /// form of it.
    pub fn secrets_in(&mut self, value: &Value) -> Result<Vec<Secret>> {
        let mut secrets = Vec::new();
        for (_, field) in self.fields_in(value)?.iter() {
            secrets.push(field.clone());
            let escaped = match value {
                Value::Credential { part: Part::Escaped(..), .. } => self.value(value)?,
                Value::Credential { part: Part::All(Layout::Json), .. } => {
                    Escape::Json { with_quotes: false, is_in_script: false }
                        .apply(field.expose())?
                        .into()
                }
                _ => continue,
            };
            secrets.extend((escaped != *field).then_some(escaped));
        }
        Ok(secrets)
    }

    /// A value as the content of a file. Every byte of a variable, a file or a command's output is
    /// kept, and it need not be text.
    pub fn bytes(&mut self, value: &Value) -> Result<SecretBytes> {
        match value {
            Value::Env { name, .. } => inputs::variable_bytes(self.request, name),
            Value::File { path, .. } => inputs::file_bytes(self.request, path),
            Value::Command { program, .. } => self.command_output(program),
            Value::Base64(encoded) => decode_base64(&self.value(encoded)?).ok_or_else(|| {
                Error::config(format!("{} is not base64", describe(encoded)))
                    .hint("check whatever writes it, or remove `base64 = true`")
            }),
            _ => self.value(value).map(SecretBytes::from),
        }
    }

    /// A value's text without outer white space. An input that has nothing else is an error.
    pub fn token(&mut self, value: &Value) -> Result<Secret> {
        let token = self.value(value)?.trimmed();
        if !token.expose().is_empty() {
            return Ok(token);
        }
        let input = match value.undecoded() {
            Value::Env { .. } | Value::File { .. } | Value::Command { .. } => describe(value),
            _ => return Ok(token),
        };
        Err(Error::config(format!("{input} is only white space")).hint("check whatever writes it"))
    }

    /// The text of each of [`Value::parts`].
    pub fn parts(&mut self, value: &Value) -> Result<Vec<Secret>> {
        let (mut texts, mut size) = (Vec::new(), 0);
        for part in value.parts() {
            let text = match (value, part) {
                // The text around a template's fields is no secret of its own.
                (Value::Template(_), Value::Text(text)) => {
                    self.conceal(text);
                    text.clone()
                }
                _ => self.value(part)?,
            };
            size += text.expose().len();
            // Templates of templates would otherwise multiply without end.
            if size > SIZE_LIMIT {
                let error = Error::config("a template comes to more than the limit of 4 MiB");
                return Err(error.hint("check the fields that it names"));
            }
            texts.push(text);
        }
        Ok(texts)
    }

    /// A JSON document from the config, with its values filled in.
    pub fn json(&mut self, json: &Json) -> Result<serde_json::Value> {
        Ok(match json {
            Json::Plain(plain) => plain.clone(),
            Json::Value(value) => self.value(value)?.expose().into(),
            Json::Array(elements) => {
                elements.iter().map(|element| self.json(element)).collect::<Result<_>>()?
            }
            Json::Object(members) => {
                let members = members.iter().map(|(name, own)| Ok((name.clone(), self.json(own)?)));
                serde_json::Value::Object(members.collect::<Result<_>>()?)
            }
        })
    }

    /// Runs a command and returns its output. `env` has variables to set, or with `None` to remove.
    pub fn run(&mut self, program: &Program, env: &[(&str, Option<&str>)]) -> Result<Secret> {
        let output = text::decode(self.run_for_bytes(program, env)?);
        output.map(Secret::from).map_err(|cause| unreadable(program, cause))
    }

    fn run_for_bytes(
        &mut self,
        program: &Program,
        env: &[(&str, Option<&str>)],
    ) -> Result<Vec<u8>> {
        let (engine, view) = (&self.request.engine, &self.request.view);
        let mut producing = engine.host.var(PRODUCING)?.unwrap_or_default();
        for settings in &self.chain {
            producing.extend([settings.as_str(), ","]);
        }
        let env = [env, &[(PRODUCING, Some(producing.as_str()))]].concat();
        let env: Vec<_> = env.iter().map(|(name, text)| (*name, text.map(OsStr::new))).collect();
        let interactive = self.has_person();
        let mut timeout = engine.timeout();
        if !engine.host.can_wait_for_person() {
            // With no terminal, a command that prompts fails at once.
            os::leave_terminal();
            timeout = timeout.min(COMPLETION_TIMEOUT);
        } else if engine.timeout.is_none() && self.request.may_have_person() {
            timeout = PERSON_TIMEOUT;
            view.set_wait_reason(Some(WaitReason::Command));
        }
        view.drop_snapshot();
        let run = os::Invocation { program, env: &env, interactive, timeout };
        let output = os::run_unless_cancelled(&run, &|| engine.host.is_cancelled());
        view.set_wait_reason(None);
        output
    }

    /// Lets a `command` value run again in this call.
    pub(super) fn forget_output(&self, program: &Program) {
        self.request.inputs.forget(&output_name(program));
    }

    /// The output of a `command` value. It runs at most once in a call.
    fn command_output(&mut self, program: &Program) -> Result<SecretBytes> {
        let request = self.request;
        let output = request.inputs.get_or_try(&output_name(program), || {
            let withheld = request.engine.registry.withheld_variables.iter();
            let env: Vec<_> = withheld.map(|name| (*name, None)).collect();
            Ok(Some(self.run_for_bytes(program, &env)?.into()))
        })?;
        output.filter(|bytes| !inputs::is_blank(bytes.expose())).ok_or_else(|| {
            Error::other(format!("`{}` printed nothing", program.label()))
                .hint("run it by itself to see why")
        })
    }
}

fn output_name(program: &Program) -> String {
    format!("{:?}", (&program.name, &program.arguments))
}

/// Names a value in a message.
fn describe(value: &Value) -> String {
    match value.undecoded() {
        Value::Env { name, .. } => format!("the variable {name}"),
        Value::File { path, .. } => format!("the file {}", path.display()),
        Value::Command { program, .. } => format!("the output of `{}`", program.label()),
        Value::Credential { definition, part } => match part.field() {
            Some(field) => format!("the field `{field}` of `{}`", definition.name),
            None => format!("the fields of `{}`", definition.name),
        },
        _ => "a value's text".to_owned(),
    }
}

fn unreadable(program: &Program, cause: &str) -> Error {
    Error::other(format!("cannot read the output of `{}`: {cause}", program.label()))
}

/// Takes either alphabet, on any number of lines, with or without padding.
fn decode_base64(encoded: &Secret) -> Option<SecretBytes> {
    let standard = |digit| match digit {
        '-' => '+',
        '_' => '/',
        other => other,
    };
    let digits = encoded.expose().split_whitespace().flat_map(str::chars).map(standard);
    let digits = Secret::from(digits.collect::<String>());
    STANDARD_NO_PAD.decode(digits.expose().trim_end_matches('=')).ok().map(SecretBytes::from)
}
