//! Deletes many tokens at a pace that Rancher can bear.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use freshcred_core::engine::Context;
use freshcred_core::{Kind, Result, log};

use super::client::Client;
use super::idle::{self, IdleToken};
use super::{Parent, Rancher, token};
use crate::http::Reply;

const PARALLEL: usize = 8;
const ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Enough for 50,000 tokens at four a second.
const OWN_TOKEN_TTL: Duration = Duration::from_secs(4 * 3600);

/// Keeps no state, so a sweep that was interrupted is finished by the next one.
pub struct Sweep {
    client: Client,
    /// Whether its token was made for this sweep, and ends with it.
    owns_token: bool,
}

impl Sweep {
    pub fn open(cx: &mut Context, rancher: &Rancher) -> Result<Self> {
        let owns_token = matches!(rancher.parent, Parent::Account(_));
        let client = rancher.as_parent(cx, |parent| {
            if !owns_token {
                return Ok(parent.clone());
            }
            // The session ends at once, so an interruption leaves only a token that soon expires.
            Ok(parent.with(token::create(parent, "sweep", None, OWN_TOKEN_TTL)?.bearer))
        })?;
        Ok(Self { client, owns_token })
    }

    /// The user's kubeconfig tokens that have been unused for `idle`, longest first.
    pub fn find(&self, idle: Duration) -> Result<Vec<IdleToken>> {
        idle::find(&self.client, idle)
    }

    /// Tells `progress` each new count of deleted tokens. A token that Rancher refuses to delete
    /// is skipped with a warning; any other failure stops the sweep.
    pub fn delete(&self, tokens: &[IdleToken], progress: impl Fn(usize) + Sync) -> Result<usize> {
        let (pace, failure) = (Pace::default(), OnceLock::new());
        let (next, deleted) = (AtomicUsize::new(0), Mutex::new(0));
        let work = || {
            while failure.get().is_none()
                && let Some(token) = tokens.get(next.fetch_add(1, Ordering::Relaxed))
            {
                match self.delete_one(&pace, &token.name) {
                    Ok(true) => {
                        let mut deleted = lock(&deleted);
                        *deleted += 1;
                        progress(*deleted);
                    }
                    Ok(false) => {}
                    Err(error) => drop(failure.set(error)),
                }
            }
        };
        thread::scope(|scope| (0..PARALLEL).for_each(|_| drop(scope.spawn(work))));
        let deleted = *lock(&deleted);
        failure.into_inner().map_or(Ok(deleted), |error| {
            Err(error
                .context(format_args!("stopped after deleting {deleted} of {}", tokens.len()))
                .hint("run the same command again to go on"))
        })
    }

    fn delete_one(&self, pace: &Pace, name: &str) -> Result<bool> {
        let reply = pace.send(|| token::send_delete(&self.client, name))?;
        let is_about_caller = reply.status == 401;
        match token::deleted(&self.client, reply) {
            Err(error) if error.kind == Kind::Refused && !is_about_caller => {
                log::warn(format_args!("{name} is not deleted: {error}"));
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        if self.owns_token {
            token::discard(&self.client, &self.client.bearer);
        }
    }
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
