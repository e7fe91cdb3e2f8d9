//! Picks the user's idle kubeconfig tokens out of Rancher's two lists.

use std::time::Duration;

use freshcred_core::{Error, Result, Timestamp, debug, log};
use freshcred_net::http::{Call, Reply};
use serde_json::Value;

use super::client::{Client, MOST_PAGES, Page, any_status, take_list, too_many_pages};
use super::throttle::Throttle;
use super::token::{self, EXT, EXT_PREFIX, V3};
use super::wire::Token;

const KIND_LABEL: &str = "authn.management.cattle.io/kind";

pub struct IdleToken {
    pub name: String,
    pub age: Duration,
    /// `None` if Rancher has recorded no use.
    pub last_used: Option<Duration>,
    /// That time, as Rancher wrote it.
    last_used_at: Value,
}

/// The outcome of a search for idle tokens.
pub struct Found {
    /// The longest unused come first.
    pub idle: Vec<IdleToken>,
    /// How many are old enough, but may have been used while Rancher recorded no use.
    pub unknown: usize,
}

/// What matters of a token, from either API.
struct Listed {
    name: String,
    user: Option<String>,
    is_kubeconfig: bool,
    created: Option<String>,
    last_used: Value,
}

pub(super) fn find(client: &Client, idle: Duration) -> Result<Found> {
    let (throttle, is_ext) = (Throttle::new(client), token::is_ext(&client.bearer));
    // Each API may be missing, or closed to tokens of the other. The caller's own must answer.
    let is_closed = |error: &Error| matches!(any_status(error), Some(401 | 403 | 404));
    // The inner error is that of a closed API, which is not tried again.
    let fetch = |url: &url::Url, list: &str| {
        throttle.retry(|| match client.call(Call::list(url.clone()), &[list]) {
            Err(error) if is_closed(&error) => Ok(Err(error)),
            reply => reply.map(Ok),
        })
    };
    // Rancher's clock, so that a wrong one here makes nothing look idle.
    let time_of =
        |reply: &Reply| reply.header("date").and_then(Timestamp::parse).unwrap_or(reply.sent_at);

    let (mut listed, mut now) = (Vec::new(), None);
    match fetch(&client.url(V3), "data")? {
        Err(_) if is_ext => {
            log::warn(
                "this Rancher shows no v3 tokens to an ext/ API token, so they are not swept; \
                 to sweep them, set `token` to a v3 API token",
            );
        }
        reply => {
            let reply = reply?;
            now = Some(time_of(&reply));
            listed.extend(client.collection(client.url(V3), reply)?.into_iter().map(Listed::v3));
        }
    }

    let mut url = client.url(EXT);
    for page in 1.. {
        let mut reply = match fetch(&url, "items")? {
            Err(_) if !is_ext && page == 1 => {
                debug!("this Rancher shows no ext/ tokens");
                break;
            }
            reply => reply?,
        };
        now.get_or_insert(time_of(&reply));
        listed.extend(take_list(&mut reply, "items")?.into_iter().map(Listed::ext));
        let Some(next) = reply.parse::<Page>()?.metadata.next else { break };
        if page == MOST_PAGES {
            return Err(too_many_pages(&reply));
        }
        url.query_pairs_mut().clear().append_pair("continue", &next);
    }
    select(&listed, token::name(&client.bearer), now.unwrap_or_default(), idle)
}

fn select(listed: &[Listed], caller: &str, now: Timestamp, idle: Duration) -> Result<Found> {
    // An administrator is shown everybody's ext/ tokens.
    let Some(own) = listed.iter().find(|token| token.name == caller && token.user.is_some()) else {
        return Err(Error::other(
            "Rancher's list of tokens lacks the one that asked for it, so it may be another user's list",
        )
        .hint("try again, or use another API token"));
    };
    let mut found: Vec<_> = listed
        .iter()
        .filter(|token| token.is_kubeconfig && token.user == own.user && token.name != caller)
        .filter_map(|token| token.at(now))
        .filter(|token| token.unused_for() >= idle)
        .collect();
    // Rancher records use only from 2.10 on. So a token without one is known to be idle only if
    // another token shows that Rancher was recording when the idle time began.
    let was_recording =
        listed.iter().filter_map(|token| token.at(now)?.last_used).any(|ago| ago >= idle);
    let old_enough = found.len();
    found.retain(|token| was_recording || token.last_used.is_some());
    found.sort_by_key(|token| std::cmp::Reverse(token.unused_for()));
    Ok(Found { unknown: old_enough - found.len(), idle: found })
}

impl IdleToken {
    /// `shown` is what Rancher shows of this token now.
    pub(super) fn was_used_since(&self, shown: Token) -> bool {
        let read = if self.name.starts_with(EXT_PREFIX) { Listed::ext } else { Listed::v3 };
        read(shown).last_used != self.last_used_at
    }

    fn unused_for(&self) -> Duration {
        self.last_used.unwrap_or(self.age)
    }
}

impl Listed {
    fn v3(token: Token) -> Self {
        Self {
            name: token.name.unwrap_or_default(),
            user: token.user_id,
            is_kubeconfig: token.labels.get(KIND_LABEL).is_some_and(|kind| kind == "kubeconfig"),
            created: token.created,
            last_used: token.last_used_at,
        }
    }

    fn ext(Token { metadata, spec, status, .. }: Token) -> Self {
        Self {
            name: metadata.name.map(|name| format!("{EXT_PREFIX}{name}")).unwrap_or_default(),
            user: spec.user_id,
            is_kubeconfig: spec.kind.as_deref() == Some("kubeconfig"),
            created: metadata.creation_timestamp,
            last_used: status.last_used_at,
        }
    }

    /// `None` if its name or a time cannot be read: in doubt, a token is kept.
    fn at(&self, now: Timestamp) -> Option<IdleToken> {
        if self.name.is_empty() {
            return None;
        }
        let ago = |time: &str| Some(now.since(Timestamp::parse(time)?));
        let age = ago(self.created.as_ref()?)?;
        let last_used =
            if self.last_used.is_null() { None } else { Some(ago(self.last_used.as_str()?)?) };
        Some(IdleToken {
            name: self.name.clone(),
            age,
            last_used,
            last_used_at: self.last_used.clone(),
        })
    }
}
