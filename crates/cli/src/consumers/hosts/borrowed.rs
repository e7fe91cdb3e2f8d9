//! Leads a borrower's clients to the lender's proxy.

use freshcred_core::Result;
use freshcred_net::proxy;
use freshcred_run::Wiring;

use super::client_settings::ClientSettings;
use super::{Hosts, bundles, give_proxy, serve, targets_of, variables};
use crate::app::outer_proxy::{HostDigests, Serving};
use crate::consumers::refreshing::text_of;

pub(in crate::consumers) fn follow(
    wiring: &mut Wiring,
    directions: &serde_json::Value,
) -> Result<()> {
    let lender = wiring.lender.as_ref().expect("only a borrower is given these directions");
    let texts =
        |name| directions[name].as_array().into_iter().flatten().filter_map(|text| text.as_str());
    let (url, ca) = (lender.proxy_url(proxy::USER), text_of(directions, "ca"));
    let mut run =
        Serving { sets: texts("sets").map(str::to_owned).collect(), url, hosts: [].into() };
    run.hosts.extend(texts("hosts").map(|host| (host.to_owned(), HostDigests::default())));
    if lender.is_confined {
        variables::for_sandbox(&run.url).for_each(|(name, value)| wiring.set(name, value));
        if !run.hosts.is_empty() {
            for (name, path) in
                bundles::write(wiring, ca, &targets_of(&run), &ClientSettings::default())?
            {
                wiring.set(&name, path);
            }
        }
    } else if !run.hosts.is_empty() {
        // A proxy here sends the lender only its own hosts, and uses this machine's network for the rest.
        let runs = vec![run];
        serve(wiring, Hosts::new(), &runs)?;
        give_proxy(wiring, runs, ca)?;
    }
    Ok(())
}
