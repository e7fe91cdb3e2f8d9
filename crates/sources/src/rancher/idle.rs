//! Picks the user's idle kubeconfig tokens out of Rancher's two lists.

use std::time::Duration;

use freshcred_core::{Error, Result, Timestamp, debug, log};
use freshcred_net::http::{Call, Reply};
use serde_json::Value;

use super::client::{Client, MOST_PAGES, endless, take_list};
use super::sweep::Pace;
use super::token::{self, EXT, EXT_PREFIX, V3};

const KIND_LABEL: &str = "authn.management.cattle.io/kind";

pub struct IdleToken {
    pub name: String,
    pub age: Duration,
    /// `None` if Rancher has recorded no use.
    pub last_used: Option<Duration>,
    /// That time, as Rancher wrote it.
    stamp: Value,
}

/// What matters of a token, from either API.
struct Listed {
    name: String,
    user: Value,
    is_kubeconfig: bool,
    created: Value,
    last_used: Value,
}

/// The longest unused come first.
pub(super) fn find(client: &Client, idle: Duration) -> Result<Vec<IdleToken>> {
    let (pace, is_ext) = (Pace::default(), token::is_ext(&client.bearer));
    let fetch = |url: &url::Url| pace.send(|| client.send(Call::list(url.clone())));
    // Each API may be missing, or closed to tokens of the other. The caller's own must answer.
    let is_closed = |reply: &Reply| matches!(reply.status, 401 | 403 | 404);

    let reply = fetch(&client.url(V3))?;
    // Rancher's clock, so that a wrong one here makes nothing look idle.
    let now = reply.header("date").and_then(Timestamp::parse).unwrap_or(reply.sent_at);
    let mut listed = Vec::new();
    if is_ext && is_closed(&reply) {
        log::warn("this Rancher shows no v3 tokens to an ext/ token: to sweep those, use a v3 one");
    } else {
        listed.extend(client.collection(client.url(V3), reply)?.iter().map(Listed::v3));
    }

    let mut url = client.url(EXT);
    for page in 1.. {
        let reply = fetch(&url)?;
        if !is_ext && page == 1 && is_closed(&reply) {
            debug!("this Rancher shows no ext/ tokens");
            break;
        }
        let mut reply = client.accept(reply)?;
        listed.extend(take_list(&mut reply, "/items")?.iter().map(Listed::ext));
        let Some(next) = reply.find("/metadata/continue") else { break };
        if page == MOST_PAGES {
            return Err(endless(&reply));
        }
        url.query_pairs_mut().clear().append_pair("continue", next);
    }
    select(&listed, token::name(&client.bearer), now, idle)
}

fn select(
    listed: &[Listed],
    caller: &str,
    now: Timestamp,
    idle: Duration,
) -> Result<Vec<IdleToken>> {
    // An administrator is shown everybody's ext/ tokens.
    let Some(own) = listed.iter().find(|token| token.name == caller && token.user.is_string())
    else {
        return Err(Error::other(
            "Rancher's list lacks the calling token, so it may be somebody else's",
        )
        .hint("try again, or use another API token"));
    };
    let mut found: Vec<_> = listed
        .iter()
        .filter(|token| token.is_kubeconfig && token.user == own.user && token.name != caller)
        .filter_map(|token| token.at(now))
        .filter(|token| token.unused_for() >= idle)
        .collect();
    found.sort_by_key(|token| std::cmp::Reverse(token.unused_for()));
    Ok(found)
}

impl IdleToken {
    /// `shown` is what Rancher shows of this token now.
    pub(super) fn was_used_since(&self, shown: &Value) -> bool {
        let read = if self.name.starts_with(EXT_PREFIX) { Listed::ext } else { Listed::v3 };
        read(shown).last_used != self.stamp
    }

    fn unused_for(&self) -> Duration {
        self.last_used.unwrap_or(self.age)
    }
}

impl Listed {
    fn v3(token: &Value) -> Self {
        Self {
            name: token["name"].as_str().unwrap_or_default().to_owned(),
            user: token["userId"].clone(),
            is_kubeconfig: token["labels"][KIND_LABEL] == "kubeconfig",
            created: token["created"].clone(),
            last_used: token["lastUsedAt"].clone(),
        }
    }

    fn ext(token: &Value) -> Self {
        Self {
            name: format!("{EXT_PREFIX}{}", token["metadata"]["name"].as_str().unwrap_or_default()),
            user: token["spec"]["userID"].clone(),
            is_kubeconfig: token["spec"]["kind"] == "kubeconfig",
            created: token["metadata"]["creationTimestamp"].clone(),
            last_used: token["status"]["lastUsedAt"].clone(),
        }
    }

    /// `None` if its name or a time cannot be read: in doubt, a token is kept.
    fn at(&self, now: Timestamp) -> Option<IdleToken> {
        let ago = |time: &Value| Some(now.since(Timestamp::parse(time.as_str()?)?));
        let is_unused = self.last_used.is_null() || self.last_used == "";
        let last_used = if is_unused { None } else { Some(ago(&self.last_used)?) };
        let name = Some(self.name.clone()).filter(|name| !name.is_empty() && name != EXT_PREFIX)?;
        Some(IdleToken { name, age: ago(&self.created)?, last_used, stamp: self.last_used.clone() })
    }
}
