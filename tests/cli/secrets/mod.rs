//! Whole secrets: as variables, as dotenv or JSON, and through templates.

mod dotenv;
mod from;
mod templates;

use std::collections::BTreeMap;

use freshcred_testkit::Sandbox;
use serde_json::json;

/// A `static` credential named `app` with these fields. Returns the config.
fn app_with(sandbox: &Sandbox, fields: &BTreeMap<String, String>) -> String {
    let mut config = "[credential.app]\nsource = 'static'\n".to_owned();
    for (name, value) in fields {
        config +=
            &format!("fields.{} = {}\n", json!(name), json!(value)).replace('\x7f', "\\u007f");
    }
    sandbox.config(&config);
    config
}
