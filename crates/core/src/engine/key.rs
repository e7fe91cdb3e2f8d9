//! Computes a credential's cache key, with no network and no child process.
//!
//! Stored entries are found by these keys, so a key changes only if two identities could share it.
//! The credential is then obtained anew, and the records under the old key can still be revoked.

use std::sync::Arc;

use super::inputs;
use super::request::{Identity, Request};
use crate::cache::{Scope, Slot};
use crate::jwt::Claims;
use crate::{Definition, Error, Hasher, Kind, Result, Secret, Storing, Value};

/// The identity that a definition has with its present inputs.
pub(super) fn identify(request: &Request, definition: &Definition) -> Result<Arc<Identity>> {
    let name = &definition.name;
    request.identities.get_or_try(name, || {
        compute(request, definition).map(Arc::new).map_err(|error| error.about(name))
    })
}

fn compute(request: &Request, definition: &Definition) -> Result<Identity> {
    let (engine, storing) = (&request.engine, definition.source.storing());
    let mut builder =
        KeyBuilder { request, key: Hasher::default(), inputs: Hasher::default(), absent: None };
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
    Ok(Identity { slot, key, inputs: builder.inputs.finish(), absent })
}

/// An [`Identity`] in the making.
struct KeyBuilder<'a> {
    request: &'a Request,
    key: Hasher,
    inputs: Hasher,
    absent: Option<Error>,
}

impl KeyBuilder<'_> {
    fn add(&mut self, value: &Value) -> Result<()> {
        let (request, engine) = (self.request, &self.request.engine);
        match value {
            // The digest of the settings covers these.
            Value::Text(_) | Value::Template(_) | Value::Command { rotates: true, .. } => {}
            Value::Command { program, .. } => {
                program.identity(engine.host.as_ref(), engine.registry)?.add_to(&mut self.key);
            }
            Value::Credential { definition, .. } => {
                let parent = identify(request, definition)?;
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
                let claims = Claims::identity_of(content.expose(), changing);
                self.key.add(claims.as_deref().unwrap_or(content.expose()));
            }
            Err(error) if !rotates => return Err(error),
            // A rotating input is not in the key, so a cached credential is still found without it.
            Err(error) if error.kind == Kind::Absent => self.absent = Some(error),
            Err(_) => {}
        }
        Ok(())
    }
}
