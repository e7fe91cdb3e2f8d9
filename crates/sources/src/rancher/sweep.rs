//! Deletes many tokens at a rate that Rancher can bear.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use freshcred_core::engine::{Context, TemporaryToken};
use freshcred_core::mutex::lock;
use freshcred_core::{Error, Kind, Result, log, os, text};

use super::client::Client;
use super::idle::{self, Found, IdleToken};
use super::record::{self, ADMIN_TOKEN};
use super::throttle::Throttle;
use super::token::{self, Minted};
use super::{Authentication, Rancher};

const PARALLEL: usize = 8;
/// Enough for 50,000 tokens at four a second.
const OWN_TOKEN_TTL: Duration = Duration::from_secs(4 * 3600);

/// Keeps no state, so a sweep that was interrupted is finished by the next one.
pub struct Sweep {
    client: Client,
    /// The record of its token, if that was made for this sweep and ends with it.
    own_token: Option<TemporaryToken>,
}

#[derive(Default)]
pub struct Swept {
    pub deleted: usize,
    /// The names of those that were kept, having been used since they were listed.
    pub in_use: BTreeSet<String>,
}

enum Outcome {
    Deleted,
    InUse,
}

impl Sweep {
    pub fn open(cx: &mut Context, rancher: &Rancher) -> Result<Self> {
        rancher.as_parent(cx, |cx, parent| {
            if matches!(rancher.authentication, Authentication::Token(_)) {
                return Ok(Self { client: parent.clone(), own_token: None });
            }
            // The session ends at once, so an interruption leaves only a token that has a record.
            let Minted { bearer, expires_at } =
                token::create(parent, "sweep", None, OWN_TOKEN_TTL)?;
            let revocation = record::new(parent, &bearer, None, Some((ADMIN_TOKEN, &bearer)));
            let record = cx
                .record_temporary(revocation, expires_at)
                .inspect_err(|_| _ = token::discard(parent, &bearer))?;
            Ok(Self { client: parent.with(bearer), own_token: Some(record) })
        })
    }

    /// The user's kubeconfig tokens that have been unused for `idle`.
    pub fn find(&self, idle: Duration) -> Result<Found> {
        idle::find(&self.client, idle)
    }

    /// Tells `progress` each new count of deleted tokens. A token that Rancher refuses to delete
    /// is skipped with a warning; any other failure stops the sweep.
    pub fn delete(&self, tokens: &[IdleToken], progress: impl Fn(usize) + Sync) -> Result<Swept> {
        let (throttle, failure) = (Throttle::new(&self.client), OnceLock::new());
        let (next, swept) = (AtomicUsize::new(0), Mutex::new(Swept::default()));
        let work = || {
            while failure.get().is_none()
                && let Some(token) = tokens.get(next.fetch_add(1, Ordering::Relaxed))
            {
                match self.delete_one(&throttle, token) {
                    Ok(Outcome::Deleted) => {
                        let mut swept = lock(&swept);
                        swept.deleted += 1;
                        progress(swept.deleted);
                    }
                    Ok(Outcome::InUse) => _ = lock(&swept).in_use.insert(token.name.clone()),
                    Err(error) if is_about_one_token(&error) => {
                        let name = text::printable(&token.name);
                        log::warn(format_args!("{name} is not deleted: {error}"));
                    }
                    Err(error) => drop(failure.set(error)),
                }
            }
        };
        os::run_on_threads(PARALLEL, &work);
        let swept = std::mem::take(&mut *lock(&swept));
        let Some(error) = failure.into_inner() else { return Ok(swept) };
        Err(error
            .context(format_args!("stopped after deleting {} of {}", swept.deleted, tokens.len()))
            .hint("run the same command again to go on"))
    }

    /// Looks at the token again first, since the list may be hours old by now.
    fn delete_one(&self, throttle: &Throttle, listed: &IdleToken) -> Result<Outcome> {
        let (client, name) = (&self.client, &listed.name);
        if let Some(current) = throttle.retry(|| token::look_up(client, name))? {
            if listed.was_used_since(current) {
                return Ok(Outcome::InUse);
            }
            throttle.retry(|| token::delete(client, name))?;
        }
        Ok(Outcome::Deleted)
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        if let Some(record) = self.own_token.take()
            && token::discard(&self.client, &self.client.bearer)
        {
            record.mark_revoked();
        }
    }
}

fn is_about_one_token(error: &Error) -> bool {
    error.kind == Kind::Refused && error.status != Some(401)
}
