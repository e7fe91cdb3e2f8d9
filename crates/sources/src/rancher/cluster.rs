//! Finds a cluster's id. Rancher does not check the one in a request for a token.

use freshcred_core::{Error, Result, text};
use freshcred_net::http::{Call, segment};
use serde::Deserialize;

use super::client::Client;

const CLUSTERS: &str = "/v3/clusters";
const MOST_SHOWN: usize = 12;

#[derive(Deserialize)]
struct Cluster {
    id: String,
    #[serde(default)]
    name: String,
}

/// `wanted` is an id or a display name. An id wins: no other cluster can be given it.
pub(super) fn resolve(client: &Client, wanted: &str) -> Result<String> {
    let call = Call::get(client.url(&format!("{CLUSTERS}/{}", segment(wanted))));
    match client.call(call, &["id"]) {
        Err(error) if matches!(error.status, Some(403 | 404)) => {}
        reply => return Ok(reply?.parse::<Cluster>()?.id),
    }
    let mut named = list(client, Some(wanted))?;
    named.retain(|cluster| cluster.name == wanted);
    match &named[..] {
        [cluster] => Ok(cluster.id.clone()),
        [] => {
            let message = format!(
                "there is no cluster `{wanted}`; the user can see {}",
                show(&list(client, None)?)
            );
            Err(Error::config(message).hint("correct `cluster`, or give the user access to it"))
        }
        several => {
            let message = format!("several clusters are called `{wanted}`: {}", show(several));
            Err(Error::config(message).hint("set `cluster` to the id of one"))
        }
    }
}

/// Whether it is spelt as Rancher spells the ids that it makes.
pub(super) fn is_id(text: &str) -> bool {
    let is_generated = |prefix, length| {
        text.strip_prefix(prefix).is_some_and(|rest: &str| {
            rest.len() == length
                && rest.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        })
    };
    text == "local" || is_generated("c-", 5) || is_generated("c-m-", 8)
}

fn list(client: &Client, name: Option<&str>) -> Result<Vec<Cluster>> {
    let mut url = client.url(CLUSTERS);
    if let Some(name) = name {
        url.query_pairs_mut().append_pair("name", name);
    }
    client.collection(url.clone(), client.call(Call::list(url), &["data"])?)
}

fn show(clusters: &[Cluster]) -> String {
    let label = |Cluster { id, name }: &Cluster| format!("{name} ({id})");
    let shown = clusters.iter().take(MOST_SHOWN).map(label).collect::<Vec<_>>().join(", ");
    text::printable(&match clusters.len() {
        0 => "none".to_owned(),
        1..=MOST_SHOWN => shown,
        count => format!("{shown} and {} more", count - MOST_SHOWN),
    })
}
