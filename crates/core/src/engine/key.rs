//! Works out whose credential a definition stands for, without the network or a child process.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::Request;
use crate::cache::{Scope, Slot};
use crate::jwt::Claims;
use crate::{Definition, Digest, Error, Hasher, Kind, Result, Secret, Storing, Value, os, text};

pub(super) struct Identity {
    pub(super) slot: Slot,
    /// Covers everything that decides who you are.
    key: Digest,
    /// Covers the inputs' exact content too, which a rotation changes.
    pub(super) inputs: Digest,
    /// An input that the key does without, but that obtaining would need.
    pub(super) absent: Option<Error>,
}

#[derive(Default)]
struct Tally {
    key: Hasher,
    inputs: Hasher,
    absent: Option<Error>,
}

impl Request {
    pub(super) fn identify(&self, definition: &Definition) -> Result<Rc<Identity>> {
        if let Some(identity) = self.identities.borrow().get(&definition.name) {
            return Ok(Rc::clone(identity));
        }
        let identity = Rc::new(
            self.compute_identity(definition).map_err(|error| error.about(&definition.name))?,
        );
        self.identities.borrow_mut().insert(definition.name.clone(), Rc::clone(&identity));
        Ok(identity)
    }

    fn compute_identity(&self, definition: &Definition) -> Result<Identity> {
        let storing = definition.source.storing();
        let mut tally = Tally::default();
        tally.key.add(definition.settings.as_str());
        definition.source.identify(&mut tally.key)?;
        for value in definition.values.iter().flat_map(Value::parts) {
            let counted = self.count(value, &mut tally);
            if storing != Storing::Choice {
                counted?;
            } else if let Some(lack) = counted.err().or(tally.absent.take()) {
                // Which members can be had decides which one is chosen.
                tally.key.add(if lack.kind == Kind::Absent { "absent" } else { "broken" });
            }
        }
        let key = tally.key.finish();
        let slot = match &storing {
            Storing::Imported(name) => Slot::of_deposit(name),
            Storing::Personal => Scope::default().slot(&definition.name, &key),
            _ => self.engine.scope.slot(&definition.name, &key),
        };
        let absent = tally.absent.map(|error| error.about(&definition.name));
        Ok(Identity { slot, key, inputs: tally.inputs.finish(), absent })
    }

    fn count(&self, value: &Value, tally: &mut Tally) -> Result<()> {
        match value {
            // The settings' digest has these.
            Value::Text(_) | Value::Template(_) | Value::Command { rotates: true, .. } => {}
            Value::Command { program, .. } => program.identify(&mut tally.key)?,
            Value::Credential { definition, .. } => {
                let parent = self.identify(definition)?;
                tally.key.add(parent.key.as_str());
                tally.inputs.add(parent.inputs.as_str());
                tally.absent = tally.absent.take().or_else(|| parent.absent.clone());
            }
            Value::Env { rotates, .. } | Value::File { rotates, .. } => match self.input(value) {
                Ok(content) => {
                    tally.inputs.add(content.expose());
                    match Claims::of(content.expose()) {
                        _ if *rotates => {}
                        Some(claims) => tally.key.add(claims.identity()),
                        None => tally.key.add(content.expose()),
                    }
                }
                // The cached credential is good without it, unless it is that very input.
                Err(error) if *rotates && error.kind == Kind::Absent => tally.absent = Some(error),
                Err(_) if *rotates => {}
                Err(error) => return Err(error),
            },
        }
        Ok(())
    }

    /// The content of an `env` or `file` value.
    pub(super) fn input(&self, value: &Value) -> Result<Secret> {
        let (what, read): (_, &dyn Fn() -> Result<Option<String>>) = match value {
            Value::Env { name, .. } => {
                (format!("the variable {name} is not set"), &|| Ok(self.engine.host.var(name)))
            }
            Value::File { path, .. } => {
                (format!("the file {} does not exist", path.display()), &|| self.file(path))
            }
            _ => unreachable!("only variables and files are inputs"),
        };
        let content = self.once(&what, || {
            Ok(read()?.map(Secret::from).map(|raw| text::without_line_ending(raw.expose()).into()))
        })?;
        content.ok_or_else(|| {
            Error::new(Kind::Absent, what).hint("provide it, or point the config at another input")
        })
    }

    /// Reads something at most once in this request.
    pub(super) fn once(
        &self,
        name: &str,
        read: impl FnOnce() -> Result<Option<Secret>>,
    ) -> Result<Option<Secret>> {
        if let Some(known) = self.inputs.borrow().get(name) {
            return Ok(known.clone());
        }
        let content = read()?;
        self.inputs.borrow_mut().insert(name.to_owned(), content.clone());
        Ok(content)
    }

    /// Nomad and many editors truncate a file before they write it.
    fn file(&self, path: &Path) -> Result<Option<String>> {
        for _ in 0..10 {
            match os::read_text(path)? {
                Some(content) if text::without_line_ending(&content).is_empty() => {
                    self.sleep(Duration::from_millis(30))
                }
                content => return Ok(content),
            }
        }
        Err(Error::config(format!("the file {} is empty", path.display()))
            .hint("check whatever writes it"))
    }
}
