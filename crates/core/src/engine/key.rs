//! Computes a credential's cache key, with no network and no child process.
//!
//! Stored entries are found by these keys, so what goes into one, and in which order, never changes.

use std::sync::Arc;

use super::inputs;
use super::request::{Identity, Request};
use crate::cache::{Scope, Slot};
use crate::jwt::Claims;
use crate::{Definition, Error, Hasher, KeyRules, Kind, Result, Secret, Storing, Value};

/// The identity that a definition has with its present inputs.
///
/// Release 0.1.0 counted more of a command's variables. An entry that it stored is used where it
/// is, for as long as there is none under the present key.
pub(super) fn identify(request: &Request, definition: &Definition) -> Result<Arc<Identity>> {
    let present = identify_by(request, definition, KeyRules::Present)?;
    let is_in_use = |slot: &Slot| {
        let entry = request.view.read(slot);
        entry.credential.is_some() || !entry.session_state.is_empty()
    };
    if !present.has_command || !definition.source.storing().is_stored() || is_in_use(&present.slot)
    {
        return Ok(present);
    }
    let earlier = identify_by(request, definition, KeyRules::FirstRelease)?;
    Ok(if is_in_use(&earlier.slot) { earlier } else { present })
}

fn identify_by(
    request: &Request,
    definition: &Definition,
    rules: KeyRules,
) -> Result<Arc<Identity>> {
    let name = &definition.name;
    request.identities[rules as usize].get_or_try(name, || {
        compute(request, definition, rules).map(Arc::new).map_err(|error| error.about(name))
    })
}

fn compute(request: &Request, definition: &Definition, rules: KeyRules) -> Result<Identity> {
    let (engine, storing) = (&request.engine, definition.source.storing());
    let (key, inputs) = Default::default();
    let mut builder = KeyBuilder { request, rules, key, inputs, absent: None, has_command: false };
    builder.key.add(definition.settings.as_str());
    definition.source.identify(&mut builder.key, engine.host.as_ref())?;
    for value in definition.values.iter().flat_map(Value::parts) {
        let added = builder.add(value);
        if storing != Storing::Choice {
            added?;
        } else if let Some(lack) = added.err().or(builder.absent.take()) {
            // Which members can be had decides which one is chosen.
            builder.key.add(if lack.kind == Kind::Absent { "absent" } else { "broken" });
        }
    }
    let key = builder.key.finish();
    let slot = match &storing {
        Storing::Imported(name) => Slot::of_import(name),
        Storing::Personal => Scope::default().slot(&definition.name, &key),
        _ => engine.scope.slot(&definition.name, &key),
    };
    let absent = builder.absent.map(|error| error.about(&definition.name));
    Ok(Identity {
        slot,
        key,
        inputs: builder.inputs.finish(),
        absent,
        has_command: builder.has_command,
    })
}

/// An [`Identity`] in the making.
struct KeyBuilder<'a> {
    request: &'a Request,
    rules: KeyRules,
    key: Hasher,
    inputs: Hasher,
    absent: Option<Error>,
    has_command: bool,
}

impl KeyBuilder<'_> {
    fn add(&mut self, value: &Value) -> Result<()> {
        let (request, engine) = (self.request, &self.request.engine);
        match value {
            // The digest of the settings covers these.
            Value::Text(_) | Value::Template(_) | Value::Command { rotates: true, .. } => {}
            Value::Command { program, .. } => {
                let identity =
                    program.identity(engine.host.as_ref(), engine.registry, self.rules)?;
                identity.add_to(&mut self.key);
                self.has_command = true;
            }
            Value::Credential { definition, .. } => {
                let parent = identify_by(request, definition, self.rules)?;
                self.has_command |= parent.has_command;
                self.key.add(parent.key.as_str());
                self.inputs.add(parent.inputs.as_str());
                self.absent = self.absent.take().or_else(|| parent.absent.clone());
            }
            Value::Env { name, rotates } => {
                self.add_input(inputs::variable(request, name), *rotates)?;
            }
            Value::File { path, rotates } => {
                self.add_input(inputs::file(request, path), *rotates)?
            }
            Value::Base64(encoded) => self.add(encoded)?,
            Value::Parameter(name) => {
                self.key.add(inputs::parameter(request, name).unwrap_or_default().expose());
            }
        }
        Ok(())
    }

    fn add_input(&mut self, content: Result<Secret>, rotates: bool) -> Result<()> {
        match content {
            Ok(content) if rotates => self.inputs.add(content.expose()),
            Ok(content) => {
                self.inputs.add(content.expose());
                let changing = self.request.engine.registry.changing_claims;
                match Claims::of(content.expose()) {
                    Some(claims) => self.key.add(claims.identity(changing)),
                    None => self.key.add(content.expose()),
                }
            }
            Err(error) if !rotates => return Err(error),
            // A rotating input is not in the key, so a cached credential is still found without it.
            Err(error) if error.kind == Kind::Absent => self.absent = Some(error),
            Err(_) => {}
        }
        Ok(())
    }
}
