//! Reads the variables, files and parameters that a credential is made from.

use std::path::Path;
use std::time::Duration;

use super::request::Request;
use crate::{Error, Kind, Result, Secret, os, text};

/// The content of a variable.
pub(super) fn variable(request: &Request, name: &str) -> Result<Secret> {
    let read = || request.engine.host.var(name);
    read_once(request, format!("the variable {name} is not set"), read)
}

/// The content of a file.
pub(super) fn file(request: &Request, path: &Path) -> Result<Secret> {
    let read = || read_when_written(request, path);
    read_once(request, format!("the file {} does not exist", path.display()), read)
}

/// A parameter that the consumer has passed.
pub(super) fn parameter(request: &Request, name: &str) -> Result<Secret> {
    let absent = || Error::new(Kind::Absent, format!("the caller names no `{name}`"));
    request.engine.parameters.get(name).map(|text| text.as_str().into()).ok_or_else(absent)
}

/// `if_absent` is the message for a missing input, and also tells it from the others.
fn read_once(
    request: &Request,
    if_absent: String,
    read: impl FnOnce() -> Result<Option<String>>,
) -> Result<Secret> {
    let content = request.inputs.get_or_try(&if_absent, || {
        Ok(read()?.map(Secret::from).map(|raw| text::without_line_ending(raw.expose()).into()))
    })?;
    content.ok_or_else(|| {
        Error::new(Kind::Absent, if_absent).hint("provide it, or point the config at another input")
    })
}

/// Waits a little for a file that is empty, since many programs truncate one before they write it.
fn read_when_written(request: &Request, path: &Path) -> Result<Option<String>> {
    for _ in 0..10 {
        match os::read_text(path)? {
            Some(content) if text::without_line_ending(&content).is_empty() => {
                request.view.sleep(Duration::from_millis(30));
            }
            content => return Ok(content),
        }
    }
    let error = Error::config(format!("the file {} is empty", path.display()));
    Err(error.hint("check whatever writes it"))
}
