//! `--online`: one request to each issuer, with no credential.

use std::time::Duration;

use freshcred_core::engine::Engine;
use freshcred_core::{Demand, Result, Site, Timestamp, duration, os};
use freshcred_net::http::Reply;
use freshcred_net::site;

use crate::app::App;
use crate::install::{Findings, Level};

const WAIT: Duration = Duration::from_secs(5);

/// Half of what issuers commonly allow a JWT.
const MOST_SKEW: Duration = Duration::from_secs(30);

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let engine = Engine { timeout: app.engine.timeout.or(Some(WAIT)), ..app.engine.clone() };
    let names = app.catalog.names("credential");
    let mut visited = Vec::new();
    for definition in names.iter().filter_map(|name| app.catalog.credential(name).ok()) {
        let Some(site) = definition.source.issuer(&os::System) else { continue };
        let (address, transport) = (&site.address, &site.transport);
        let route = (address.clone(), transport.ca_file.clone(), transport.proxy.clone());
        if visited.contains(&route) {
            continue;
        }
        visited.push(route);
        let visit = engine.output(Demand::default(), |cx| {
            cx.on_behalf_of(&definition, |cx| site::visit(cx, &site))
        });
        match visit.map_err(|error| error.about(&definition.name)) {
            Ok(reply) => check_reply(&site, &reply, findings),
            Err(error) if site::omits_client_certificate(&site) => {
                let error = error.context("tried without its client certificate");
                findings.error(Level::Warning, "unreachable", &error);
            }
            Err(error) => findings.error(Level::Problem, "unreachable", &error),
        }
    }
    Ok(())
}

/// Any status but a server's error will do: a gateway may well turn away a request with no token.
fn check_reply(site: &Site, reply: &Reply, findings: &mut Findings) {
    let address = &site.address;
    if reply.json["sealed"] == true {
        findings.problem("unhealthy", format!("{address} is sealed"), "unseal it");
    } else if reply.status >= 500 {
        let message = format!("{address} answers {}", reply.status);
        findings.problem("unhealthy", message, "check the server, and any proxy in front of it");
    } else {
        findings.ok(format!("{address} answers"));
    }
    let Some(date) = reply.header("date").and_then(Timestamp::parse) else { return };
    let (ahead, behind) = (date.since(os::now().wall), reply.sent_at.since(date));
    if ahead.max(behind) > MOST_SKEW {
        let (skew, way) = if ahead > behind { (ahead, "ahead of") } else { (behind, "behind") };
        let message =
            format!("the clock of {address} is {} {way} this machine's", duration::format(skew));
        let fix = "set both clocks with NTP, or JWTs and certificates may be refused";
        findings.warning("clock", message, fix);
    }
}
