//! Deletes many tokens at a pace that Rancher can bear.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use freshcred_core::engine::{Context, Stray};
use freshcred_core::{Error, Kind, Result, log, text};
use freshcred_net::http::Reply;

use super::client::{Client, was_unauthorized};
use super::idle::{self, IdleToken};
use super::record::{self, KEEPER};
use super::token::{self, Minted};
use super::{Parent, Rancher};

const PARALLEL: usize = 8;
const ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Enough for 50,000 tokens at four a second.
const OWN_TOKEN_TTL: Duration = Duration::from_secs(4 * 3600);

/// Keeps no state, so a sweep that was interrupted is finished by the next one.
pub struct Sweep {
    client: Client,
    /// The record of its token, if that was made for this sweep and ends with it.
    own_token: Option<Stray>,
}

#[derive(Default)]
pub struct Swept {
    pub deleted: usize,
    /// The names of those that were kept, having been used since they were listed.
    pub in_use: BTreeSet<String>,
}

enum Fate {
    Deleted,
    InUse,
}

impl Sweep {
    pub fn open(cx: &mut Context, rancher: &Rancher) -> Result<Self> {
        rancher.as_parent(cx, |cx, parent| {
            if matches!(rancher.parent, Parent::Token(_)) {
                return Ok(Self { client: parent.clone(), own_token: None });
            }
            // The session ends at once, so an interruption leaves only a token that has a record.
            let Minted { bearer, expires_at } =
                token::create(parent, "sweep", None, OWN_TOKEN_TTL)?;
            let revocation = record::new(parent, &bearer, None, Some((KEEPER, &bearer)));
            let stray = cx
                .record_stray(revocation, expires_at)
                .inspect_err(|_| _ = token::discard(parent, &bearer))?;
            Ok(Self { client: parent.with(bearer), own_token: Some(stray) })
        })
    }

    /// The user's kubeconfig tokens that have been unused for `idle`, longest first.
    pub fn find(&self, idle: Duration) -> Result<Vec<IdleToken>> {
        idle::find(&self.client, idle)
    }

    /// Tells `progress` each new count of deleted tokens. A token that Rancher refuses to delete
    /// is skipped with a warning; any other failure stops the sweep.
    pub fn delete(&self, tokens: &[IdleToken], progress: impl Fn(usize) + Sync) -> Result<Swept> {
        let (pace, failure) = (Pace::default(), OnceLock::new());
        let (next, swept) = (AtomicUsize::new(0), Mutex::new(Swept::default()));
        let work = || {
            while failure.get().is_none()
                && let Some(token) = tokens.get(next.fetch_add(1, Ordering::Relaxed))
            {
                match self.delete_one(&pace, token) {
                    Ok(Fate::Deleted) => {
                        let mut swept = lock(&swept);
                        swept.deleted += 1;
                        progress(swept.deleted);
                    }
                    Ok(Fate::InUse) => _ = lock(&swept).in_use.insert(token.name.clone()),
                    Err(error) if is_about_one_token(&error) => {
                        let name = text::printable(&token.name);
                        log::warn(format_args!("{name} is not deleted: {error}"));
                    }
                    Err(error) => drop(failure.set(error)),
                }
            }
        };
        thread::scope(|scope| (0..PARALLEL).for_each(|_| drop(scope.spawn(work))));
        let swept = std::mem::take(&mut *lock(&swept));
        let Some(error) = failure.into_inner() else { return Ok(swept) };
        Err(error
            .context(format_args!("stopped after deleting {} of {}", swept.deleted, tokens.len()))
            .hint("run the same command again to go on"))
    }

    /// Looks at the token again first, since the list may be hours old by now.
    fn delete_one(&self, pace: &Pace, listed: &IdleToken) -> Result<Fate> {
        let (client, name) = (&self.client, &listed.name);
        let reply = pace.send(|| token::look_up(client, name))?;
        if token::is_gone(&reply) {
            return Ok(Fate::Deleted);
        }
        if listed.was_used_since(&client.accept(reply)?.json) {
            return Ok(Fate::InUse);
        }
        token::deleted(client, pace.send(|| token::send_delete(client, name))?)?;
        Ok(Fate::Deleted)
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        if let Some(stray) = self.own_token.take()
            && token::discard(&self.client, &self.client.bearer)
        {
            stray.settle();
        }
    }
}

fn is_about_one_token(error: &Error) -> bool {
    error.kind == Kind::Refused && !was_unauthorized(error)
}

/// When requests may go on. It is shared, so that one 429 pauses every thread.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// Repeats a request while Rancher is busy or away, and returns the last outcome.
    pub(super) fn send(&self, request: impl Fn() -> Result<Reply>) -> Result<Reply> {
        let mut attempt = 1;
        loop {
            let resume_at = *lock(&self.0);
            if let Some(resume_at) = resume_at {
                thread::sleep(resume_at.saturating_duration_since(Instant::now()));
            }
            let outcome = request();
            let error = match &outcome {
                Ok(reply) if reply.is_success() => return outcome,
                Ok(reply) => reply.error(""),
                Err(error) => error.clone(),
            };
            if error.kind != Kind::Unavailable || attempt == ATTEMPTS {
                return outcome;
            }
            let pause = (FIRST_PAUSE * (1 << attempt)).max(error.retry_after.unwrap_or_default());
            let mut resume_at = lock(&self.0);
            *resume_at = resume_at.max(Some(Instant::now() + pause.min(LONGEST_PAUSE)));
            attempt += 1;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
