//! Vault's clients get the listener as their server, and the run's secret as their token.

mod body;
mod proxy;
mod tokens;

use std::sync::{Arc, OnceLock};

use freshcred_core::config::{Key, Shape};
use freshcred_core::{Definition, Result, Value, os};
use freshcred_net::http::{Address, Relay};
use freshcred_protocols::header_safe;
use freshcred_run::Wiring;
use freshcred_sources::vault::{Login, login_named_by, outer_variables};
use serde_json::json;

use self::proxy::Proxy;
use crate::consumers::refreshing::{Clients, text_of};

pub(in crate::consumers) const CLIENTS: Clients = Clients {
    key: Key::new("vault", Shape::Text, "A vault-login, for any client of Vault."),
    read: login_named_by,
    replaced: REPLACED,
    // The command may choose a namespace, but one that it only inherits is not the login's.
    replaced_if_inherited: "VAULT_NAMESPACE BAO_NAMESPACE",
    use_listener: true,
    plan: |_, definition, variables| {
        // The provider's child token would be of no use, and making it needs a policy.
        let skips_child = variables.entry("TERRAFORM_VAULT_SKIP_CHILD_TOKEN".into());
        skips_child.or_insert(Value::Text("true".into()));
        Ok(Box::new(move |wiring| wire(wiring, &definition)))
    },
    follow,
    fits: |_, definition| definition.source_as::<Login>().is_some(),
};

/// The variables that are set here, and those that would send a request past the listener.
const REPLACED: &str = "VAULT_ADDR VAULT_AGENT_ADDR VAULT_PROXY_ADDR VAULT_HTTP_PROXY VAULT_TOKEN \
    BAO_ADDR BAO_AGENT_ADDR BAO_PROXY_ADDR BAO_HTTP_PROXY BAO_TOKEN";

fn wire(wiring: &mut Wiring, definition: &Arc<Definition>) -> Result<()> {
    let server = Arc::new(OnceLock::<(Relay, Address)>::new());
    let (published, own) = (Arc::clone(&server), Arc::clone(definition));
    // A gateway's token is read here, so the supply keeps that fresh too.
    let supply = wiring.supply(definition, None, move |cx, served| {
        header_safe(served.token()?.expose())?;
        let (http, address) = login(&own).open(cx)?;
        published.get_or_init(|| (Relay::new(http.clone()), address)).0.update(http);
        Ok(())
    })?;
    let (relay, address) = server.get().expect("the first token has been published").clone();
    let namespace = login(definition).location()?.namespace.clone();

    let secret = wiring.serve_on_listener("v1", |secret| {
        let proxy = Arc::new(Proxy::new(supply, relay, &address, namespace, secret));
        move |request| Box::pin(Arc::clone(&proxy).answer(request))
    });
    CLIENTS.direct(wiring, json!({ "secret": secret.expose() }))
}

fn follow(wiring: &mut Wiring, directions: &serde_json::Value) -> Result<()> {
    let url = wiring.listener_url()?;
    for (name, value) in outer_variables(&os::System, &url)? {
        wiring.set(&name, value);
    }
    wiring.set("VAULT_ADDR", url);
    wiring.set("VAULT_TOKEN", text_of(directions, "secret"));
    Ok(())
}

fn login(definition: &Definition) -> &Login {
    definition.source_as().expect("it was checked when the set was read")
}
