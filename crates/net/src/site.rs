//! Checks that a server answers, without using a credential.

use freshcred_core::engine::Context;
use freshcred_core::{Result, Site, Transport, Value};

use crate::http::{Address, Call, Http, Reply};

/// Requests the site's probe path, and follows no redirect. The configured headers are left out,
/// so that nothing is minted and no command is run.
pub fn visit(cx: &mut Context, site: &Site) -> Result<Reply> {
    let mut transport = Transport { headers: Vec::new(), ..site.transport.clone() };
    if omits_client_certificate(site) {
        (transport.client_cert, transport.client_key) = (None, None);
    }
    let address = Address::parse(&site.address)?;
    Http::open_at(cx, &transport, &address)?.send_once(&Call::get(address.join(site.probe_path)))
}

/// True if [`visit`] leaves the client certificate out, because a credential or a command gives it.
pub fn omits_client_certificate(site: &Site) -> bool {
    let mut values = site.transport.client_cert.iter().chain(&site.transport.client_key);
    !values.all(|value| matches!(value, Value::Text(_) | Value::Env { .. } | Value::File { .. }))
}
