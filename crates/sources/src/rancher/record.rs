//! What is kept to end a token, and how it is ended.

use freshcred_core::{Fields, Result, Revocation, Secret};

use super::client::{Client, is_unauthorized};
use super::token;
use crate::Revoker;
use crate::http::{Address, Call, Http, segment};

pub(crate) const REVOKER: Revoker = Revoker { kind: "rancher-token", revoke };

/// The user's own API token, which is never deleted.
pub(super) const PARENT: &str = "parent_token";
/// A token of ours with no scope, which is deleted last. It may be the served one itself.
pub(super) const KEEPER: &str = "keeper_token";

/// `deleter` is [`PARENT`] or [`KEEPER`], with that token.
pub(super) fn new(
    server: &Client,
    served: &Secret,
    cluster: Option<&str>,
    deleter: (&str, &Secret),
) -> Revocation {
    let mut details =
        server.details().with(Fields::TOKEN, served.clone()).with(deleter.0, deleter.1.clone());
    cluster.iter().for_each(|id| details.set("cluster", *id));
    Revocation { kind: REVOKER.kind.to_owned(), details, lingers: false }
}

fn revoke(http: Http, details: &Fields) -> Result<()> {
    let address = Address::parse(details.expose("address"))?;
    let served = Client { http, address, bearer: details.expose(Fields::TOKEN).into() };
    let (name, cluster) = (token::name(&served.bearer), details.get("cluster"));
    let Some(keeper) = details.get(KEEPER).map(|keeper| served.with(keeper.clone())) else {
        let reply = token::send_delete(&served.with(details.expose(PARENT)), name)?;
        return match cluster {
            // The API token may have been replaced since, and this one can delete itself.
            None if is_unauthorized(&reply) => token::delete(&served, name),
            _ => token::deleted(&served.with(details.expose(PARENT)), reply),
        };
    };
    let reply = token::send_delete(&keeper, name)?;
    // With the keeper gone, nobody is left to ask but the token itself.
    if is_unauthorized(&reply)
        && cluster.map_or(Ok(true), |id| is_turned_away(&served, id.expose()))?
    {
        return Ok(());
    }
    token::deleted(&keeper, reply)?;
    if cluster.is_some() {
        token::delete(&keeper, token::name(&keeper.bearer))?;
    }
    Ok(())
}

fn is_turned_away(served: &Client, cluster: &str) -> Result<bool> {
    let url = served.url(&format!("/v3/clusters/{}", segment(cluster)));
    Ok(is_unauthorized(&served.send(Call::get(url))?))
}
