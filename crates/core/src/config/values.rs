//! Reads values, templates, commands and references to other credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::de::DeValue;

use super::{Item, Key, Shape, Table};
use crate::{
    Definition, Environment, Fields, Json, Kind, Layout, Part, Program, Result, Value, Vary, text,
};

/// A value's table has exactly one of these keys.
pub const VALUE_FORMS: [&str; 6] =
    ["env", "file", "command", "credential", "template", "template_file"];

const LAYOUTS: &[&str] = &["dotenv", "json"];

/// The keys of a value's table.
pub const VALUE_KEYS: &[Key] = &[
    Key::new("env", Shape::Text, "The variable to read."),
    Key::new("file", Shape::Text, "The file to read."),
    Key::new("command", Shape::Words, "The program and its arguments; its output is the value."),
    Key::new("credential", Shape::Text, "The credential to take a field from."),
    Key::new("field", Shape::Text, "The credential's field. Default: token."),
    Key::new("format", Shape::OneOf(LAYOUTS), "Take all of the credential's fields, in this form."),
    Key::new(
        "template",
        Shape::Template,
        "Text with ${name.field} filled in. After the field may come |json, |sh or |url.",
    ),
    Key::new("template_file", Shape::Text, "The file with such a template."),
    Key::new("base64", Shape::Flag, "Decode the text as base64."),
    Key::new(
        "rotates",
        Shape::Flag,
        "The content may change without changing who you are, so what is cached stays in use.",
    ),
    Key::new(
        "vary_env",
        Shape::Texts,
        "The only variables that decide whose secret the command prints.",
    ),
    Key::new("vary_files", Shape::Texts, "Files that decide whose secret the command prints."),
];

impl Item<'_> {
    /// Text, or a table that says where to get it.
    pub fn value(&self) -> Result<Value> {
        if let Some(text) = self.as_str() {
            return Ok(self.placed(Value::Text(text.into())));
        }
        if !self.is_table() {
            return Err(self.expected("text in quotes, or a table such as { env = \"NAME\" }"));
        }
        self.table()?.value(&[])
    }

    /// A table of values, such as `headers`.
    pub fn values(&self) -> Result<Vec<(String, Value)>> {
        self.table()?.items().map(|item| Ok((item.key.to_owned(), item.value()?))).collect()
    }

    /// PEM text: a value, in which plain text that is not PEM is a path.
    pub fn pem(&self) -> Result<Value> {
        // PEM in base64 is not a path either. If it were taken for one, the error that the file does
        // not exist would show a private key.
        let is_pem = |content: &str| {
            content.contains("-----BEGIN") || content.trim().starts_with(text::BASE64_PEM_START)
        };
        match self.as_str() {
            Some(content) if !is_pem(content) => Ok(self.counted(Value::file(self.path()?))),
            _ => self.value(),
        }
    }

    /// The credential that this setting names, which thereby becomes a parent.
    pub fn parent(&self) -> Result<Arc<Definition>> {
        let definition = self.credential(self.str()?)?;
        self.counted(Value::field(&definition, Fields::TOKEN));
        Ok(definition)
    }

    /// A table to send as a JSON object.
    pub fn object(&self) -> Result<Json> {
        let members = self
            .table()?
            .items()
            .map(|item| Ok((item.key.to_owned(), item.json()?)))
            .collect::<Result<_>>();
        members.map(Json::Object)
    }

    fn json(&self) -> Result<Json> {
        Ok(match self.toml.get_ref() {
            DeValue::String(text) => Json::Plain(text.as_ref().into()),
            DeValue::Integer(_) => Json::Plain(self.integer::<i64>()?.into()),
            DeValue::Float(number) => Json::Plain(number.as_str().parse::<f64>().ok().into()),
            DeValue::Boolean(flag) => Json::Plain((*flag).into()),
            DeValue::Datetime(time) => Json::Plain(time.to_string().into()),
            DeValue::Array(_) => {
                Json::Array(self.list().iter().map(Self::json).collect::<Result<_>>()?)
            }
            DeValue::Table(_) if self.table()?.is_value() => Json::Value(self.value()?),
            DeValue::Table(_) => self.object()?,
        })
    }

    fn credential(&self, name: &str) -> Result<Arc<Definition>> {
        self.catalog.build(name, &|message| self.error(message))
    }

    fn counted(&self, value: Value) -> Value {
        self.found.borrow_mut().values.push(value.clone());
        self.placed(value)
    }

    fn placed(&self, value: Value) -> Value {
        self.found.borrow_mut().origins.values.push((value.clone(), self.toml.span().start));
        value
    }
}

impl Table<'_> {
    /// Reads this table as a value. The caller has already read the `extra` keys.
    pub fn value(&self, extra: &[Key]) -> Result<Value> {
        self.allow(&[VALUE_KEYS, extra])?;
        let [form] = VALUE_FORMS.into_iter().filter(|form| self.has(form)).collect::<Vec<_>>()[..]
        else {
            return Err(self.error("a value needs exactly one of `env`, `file`, `command`, `credential`, `template` and `template_file`"));
        };
        let item = self.require(form)?;
        let value = match form {
            "env" => Value::variable(&item.text()?, self.flag("rotates")?),
            "file" => {
                let rotates = self.flag("rotates")?;
                match item.path() {
                    Ok(path) => Value::File { path, rotates },
                    // A file below an unset variable is absent, as that variable is.
                    Err(error) if error.kind == Kind::Absent => {
                        Value::variable(&unset_variable(item.str()?, self.env()), rotates)
                    }
                    Err(error) => return Err(error),
                }
            }
            "command" => {
                Value::Command { program: self.program()?, rotates: self.flag("rotates")? }
            }
            "credential" => {
                let part = match self.optional("format", |item| item.one_of(LAYOUTS))? {
                    Some("dotenv") => Part::All(Layout::Dotenv),
                    Some(_) => Part::All(Layout::Json),
                    None => Part::Field(
                        self.optional("field", Item::str)?.unwrap_or(Fields::TOKEN).to_owned(),
                    ),
                };
                Value::Credential { definition: item.credential(item.str()?)?, part }
            }
            "template" => item.template()?,
            _ => item.template_file()?,
        };
        let is_base64 = self.flag("base64")?;
        self.finish()?;
        let value = item.counted(value);
        Ok(if is_base64 { Value::Base64(Box::new(value)) } else { value })
    }

    /// Reads `command`, `vary_env` and `vary_files`.
    pub fn program(&self) -> Result<Program> {
        let vary = Vary {
            env: self.optional("vary_env", Item::texts)?,
            files: self
                .get("vary_files")
                .iter()
                .flat_map(Item::list)
                .map(|item| item.path())
                .collect::<Result<_>>()?,
        };
        Ok(Program { vary, ..self.require("command")?.program()? })
    }

    fn is_value(&self) -> bool {
        VALUE_FORMS.iter().any(|form| self.has(form)) && self.allow(&[VALUE_KEYS]).is_ok()
    }
}

impl Item<'_> {
    /// A program and its arguments, run with no shell.
    pub fn program(&self) -> Result<Program> {
        let words = self.list();
        let (Some((first, arguments)), true) =
            (words.split_first(), self.toml.get_ref().is_array())
        else {
            return Err(self
                .expected("a list of words, such as [\"pass\", \"show\", \"x\"]")
                .hint("no shell is used, so write each argument as a string of its own"));
        };
        let text = first.str()?;
        let name = if text.contains(std::path::is_separator) || text.contains("${env:") {
            first.path()?
        } else {
            PathBuf::from(text)
        };
        let arguments: Vec<_> = arguments.iter().map(Self::text).collect::<Result<_>>()?;
        let folder = self.folder_to_run_in(&arguments);
        Ok(Program {
            name,
            arguments,
            is_wrapped_plugin: folder.is_none(),
            folder,
            vary: Vary::default(),
        })
    }

    /// The folder that a command runs in, which is part of its cache key. A command in an included
    /// file runs in that file's folder only if an argument names something there. So moving a
    /// command to an included file usually keeps its key.
    fn folder_to_run_in(&self, arguments: &[String]) -> Option<PathBuf> {
        let (document, file) = (self.catalog.document, self.file());
        let own = file.path.parent().filter(|folder| folder.is_absolute())?;
        let is_there = |word: &str| {
            !word.is_empty() && Path::new(word).is_relative() && own.join(word).exists()
        };
        // An argument may be `--flag=FILE`, or a shell's script.
        let is_named = |line: &String| {
            is_there(line) || line.split([' ', '=', '<', ';', '"', '\'', '(', ')']).any(is_there)
        };
        if file.path == document.path || arguments.iter().any(is_named) {
            return Some(own.to_owned());
        }
        // A project's config may include the person's. The command runs in the folder of the
        // person's config, so that it has the same key with either config.
        let files = document.files();
        let persons = files.iter().find(|file| file.path.ends_with("freshcred/config.toml"));
        persons.map_or(&document.path, |file| &file.path).parent().map(PathBuf::from)
    }
}

fn unset_variable(path: &str, env: &dyn Environment) -> String {
    let mut names = path.split("${env:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.find(|name| !env.is_set(name)).unwrap_or_default().to_owned()
}
