//! The requests that a token makes about itself: its check and its revocation.

use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::{Details, Error, Kind, Result, Revocation, Revoker, Secret, Timestamp};
use freshcred_net::http::{Call, Http, Reply, Verdict};

use super::api::{Api, Failure};

pub(super) const REVOKER: Revoker = Revoker { kind: "github-app-token", revoke };

/// For this long a 401 may come from a replica that has not yet heard of the token.
const REPLICA_LAG: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Token {
    pub(super) secret: Secret,
    pub(super) issued_at: Timestamp,
}

impl Token {
    /// Fails with [`Kind::Rejected`] if the token is dead.
    pub(super) fn check(&self, cx: &Context, api: &Api) -> Result<()> {
        let call = || Call::get(api.address.join("/installation/repositories?per_page=1"));
        match self.ask(cx, api, call, |reply| reply.has_any(&["total_count"]))? {
            Verdict::Yes(_) => Ok(()),
            // This rate limit does not apply to making tokens. Reporting it as an outage would
            // pause that too.
            Verdict::No(failure, _) if failure.throttled_for.is_some() => Ok(()),
            Verdict::No(_, error) if error.status == Some(401) => Err(error
                .kind(Kind::Rejected)
                .context("the token is no longer accepted")
                .hint("check that the App is still installed")),
            Verdict::No(_, error) => {
                Err(error.hint("if the token fails, get another with --refresh"))
            }
        }
    }

    pub(super) fn revocation(&self, api: &Api) -> Revocation {
        let details = Details::default()
            .with_secret("token", self.secret.clone())
            .with_public("issued_at", self.issued_at.to_string().as_str());
        REVOKER.revocation(api.route(), details)
    }

    /// Sends a request, and repeats it while a 401 may only mean that the token is too new. So a
    /// 401 from here means that it is dead.
    fn ask(
        &self,
        cx: &Context,
        api: &Api,
        call: impl Fn() -> Call,
        is_answer: fn(&Reply) -> bool,
    ) -> Result<Verdict<Failure>> {
        cx.conceal(&self.secret);
        let give_up_at = cx.now() + REPLICA_LAG.min(cx.timeout());
        loop {
            let now = cx.now();
            let verdict = api.ask(call(), &self.secret, is_answer)?;
            if verdict.status() != 401 || now >= self.issued_at + REPLICA_LAG {
                return Ok(verdict);
            }
            if now >= give_up_at {
                return Err(Error::unavailable("GitHub does not know the new token yet")
                    .hint("try again in a few seconds"));
            }
            cx.sleep(RETRY_PAUSE);
        }
    }
}

fn revoke(cx: &mut Context, Revocation { route, details, .. }: &Revocation) -> Result<()> {
    let (http, address) = Http::restore(cx, route)?;
    let api = Api { http, address };
    let issued_at = Timestamp::parse(details.public("issued_at")?).unwrap_or_default();
    let token = Token { secret: details.secret("token")?.clone(), issued_at };
    let call = || Call::delete(api.address.join("/installation/token"));
    match token.ask(cx, &api, call, |reply| reply.status == 204)? {
        Verdict::No(failure, error) if failure.throttled_for.is_some() => Err(error),
        Verdict::No(_, error) if error.status != Some(401) => {
            Err(error
                .hint("check the owner's list of allowed IP addresses, or let the token expire"))
        }
        _ => Ok(()),
    }
}
