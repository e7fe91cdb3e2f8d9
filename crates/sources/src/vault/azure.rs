//! Vault's `azure` login: an Entra ID access token, and the machine that it belongs to.

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Result, Value};
use serde_json::json;

/// Each is sent under its own name. A role that is bound to machines needs them.
pub(super) const KEYS: &[Key] = &[
    Key::new("subscription_id", Shape::Value, "For azure: the machine's subscription."),
    Key::new("resource_group_name", Shape::Value, "For azure: the machine's resource group."),
    Key::new("vm_name", Shape::Value, "For azure: the virtual machine."),
    Key::new("vmss_name", Shape::Value, "For azure: the scale set."),
    Key::new("resource_id", Shape::Value, "For azure: the ID of any other resource."),
];

pub(super) struct AzureMethod {
    role: String,
    fields: Vec<(&'static str, Value)>,
}

impl AzureMethod {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let mut fields = vec![("jwt", table.require("jwt")?.value()?)];
        for key in KEYS {
            if let Some(value) = table.optional(key.name, Item::public_value)? {
                fields.push((key.name, value));
            }
        }
        Ok(Self { role: table.require("role")?.text()?, fields })
    }

    /// The body of the login request.
    pub(super) fn body(&self, cx: &mut Context) -> Result<serde_json::Value> {
        let mut body = json!({ "role": self.role });
        for (name, value) in &self.fields {
            body[*name] = cx.token(value)?.expose().into();
        }
        Ok(body)
    }
}

/// The method answers 500 to a token that it does not accept, as it does in its own faults.
pub(super) fn explain(error: Error) -> Error {
    match error.status {
        Some(500) => error.hint(
            "check that the token's audience is exactly the mount's `resource`, and the role's bindings",
        ),
        _ => error,
    }
}
