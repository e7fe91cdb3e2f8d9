//! What is kept to end a token, and how it is ended.

use freshcred_core::{Error, Fields, Result, Revocation, Secret};
use freshcred_net::http::{Address, Call, Http, segment};

use super::client::{Client, is_unauthorized, was_unauthorized};
use super::token;
use crate::Revoker;

pub(crate) const REVOKER: Revoker = Revoker { kind: "rancher-token", revoke };

/// The user's own API token, which is never deleted.
pub(super) const PARENT: &str = "parent_token";
/// A token of ours with no scope, which is deleted last. It may be the served one itself.
pub(super) const KEEPER: &str = "keeper_token";

/// `deleter` is [`PARENT`] or [`KEEPER`], with that token. With none, revoking takes a login.
pub(super) fn new(
    server: &Client,
    served: &Secret,
    cluster: Option<&str>,
    deleter: Option<(&str, &Secret)>,
) -> Revocation {
    let mut details = server.details().with(Fields::TOKEN, served.clone());
    deleter.iter().for_each(|(role, token)| details.set(role, (*token).clone()));
    cluster.iter().for_each(|id| details.set("cluster", *id));
    Revocation { kind: REVOKER.kind.to_owned(), details, lingers: false }
}

/// A 401 is a failure here, since a dead token and a fault in Rancher both give it.
fn revoke(http: Http, details: &Fields) -> Result<()> {
    let address = Address::parse(details.expose("address"))?;
    let served = Client { http, address, bearer: details.expose(Fields::TOKEN).into() };
    let deleter = details.get(KEEPER).or(details.get(PARENT)).unwrap_or(&served.bearer);
    let (deleter, name) = (served.with(deleter.clone()), token::name(&served.bearer));
    match token::delete(&deleter, name) {
        // The API token may have been replaced since, and this one can delete itself.
        Err(error) if was_unauthorized(&error) && details.get("cluster").is_none() => {
            if deleter.bearer == served.bearer { Err(error) } else { token::delete(&served, name) }
        }
        deleted => deleted.and_then(|()| delete_keeper(&deleter, details)),
    }
}

/// Revokes with a login that need not be the one that made the token.
pub(super) fn revoke_as(parent: &Client, details: &Fields) -> Result<()> {
    let served = parent.with(details.expose(Fields::TOKEN));
    let reply = token::send_delete(parent, token::name(&served.bearer))?;
    let is_unknown = !reply.is_success();
    token::deleted(parent, reply)?;
    // Another user's token is a 404 too. Rancher has just let one token in, so a 401 now counts.
    if is_unknown && !is_turned_away(&served, details.get("cluster"))? {
        return Err(Error::refused("the token still works, and the present login cannot see it")
            .hint("delete it in Rancher, as the user who made it"));
    }
    delete_keeper(parent, details)
}

fn delete_keeper(client: &Client, details: &Fields) -> Result<()> {
    let keeper = details.get(KEEPER).filter(|keeper| Some(*keeper) != details.get(Fields::TOKEN));
    keeper.map_or(Ok(()), |keeper| token::delete(client, token::name(keeper)))
}

fn is_turned_away(served: &Client, cluster: Option<&Secret>) -> Result<bool> {
    let path = match cluster {
        Some(id) => format!("/v3/clusters/{}", segment(id.expose())),
        None => token::path(token::name(&served.bearer)),
    };
    Ok(is_unauthorized(&served.send(Call::get(served.url(&path)))?))
}
