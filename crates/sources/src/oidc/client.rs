//! Requests to a provider as a registered client, and what their replies mean.

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Fields, Kind, Result, Revocation, Secret, Value};
use freshcred_net::http::{self, Address, Call, Http, Reply};
use freshcred_net::oauth;
use url::{Url, form_urlencoded};

use super::provider::Provider;
use crate::Revoker;

pub(crate) const REVOKER: Revoker = Revoker { kind: "oauth-token", revoke };

pub(super) const AUTH_METHODS: &[&str] = &["basic", "post"];

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

// These count as part of a record's route, so that a revocation can fall back on the present ones.
const SECRET: &str = "http.client_secret_token";
const ASSERTION: &str = "http.client_assertion_token";

pub(super) type Form<'a> = [(&'a str, &'a str)];

/// How the provider knows this program.
pub(super) struct Registration {
    pub(super) id: String,
    secret: Option<Value>,
    assertion: Option<Value>,
    method: Option<&'static str>,
}

pub(super) struct Client<'a> {
    pub(super) http: Http,
    pub(super) provider: Provider,
    pub(super) address: &'a Address,
    pub(super) registration: &'a Registration,
    /// Added to every request for a token.
    pub(super) parameters: Fields,
}

impl Registration {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let assertion = table.optional("client_assertion", Item::value)?;
        let (mut secret, mut method) = (None, None);
        if assertion.is_none() && table.has("client_secret") {
            secret = table.optional("client_secret", Item::value)?;
            method = table.optional("client_auth", |item| item.one_of(AUTH_METHODS))?;
        }
        Ok(Self { id: table.require("client_id")?.text()?, secret, assertion, method })
    }

    /// Adds what proves the client's identity in one request.
    pub(super) fn prove(&self, cx: &mut Context, mut fields: Fields) -> Result<Fields> {
        if let Some(secret) = &self.secret {
            fields.set(SECRET, cx.token(secret)?);
        }
        if let Some(assertion) = &self.assertion {
            fields.set(ASSERTION, cx.single_use(assertion)?);
        }
        Ok(fields)
    }
}

impl Client<'_> {
    /// Returns the reply, whatever it says.
    pub(super) fn post(&self, cx: &mut Context, endpoint: &str, form: &Form) -> Result<Reply> {
        let url = self.provider.endpoint(endpoint)?;
        send(&self.http, url, &self.registration.prove(cx, self.identity())?, form)
    }

    pub(super) fn ask_token(&self, cx: &mut Context, form: &Form) -> Result<Reply> {
        self.post(cx, "token", &overlaid(form, &self.parameters))
    }

    pub(super) fn accept(&self, reply: Reply) -> Result<Reply> {
        accept(&self.http, reply)
    }

    /// `None` if the provider cannot revoke.
    pub(super) fn revocation(
        &self,
        cx: &mut Context,
        token: &str,
        token_type: &str,
    ) -> Option<Revocation> {
        let endpoint = self.provider.endpoint("revocation").ok()?;
        let mut details = self
            .identity()
            .with("endpoint", endpoint.as_str())
            .with("token_type", token_type)
            .with(Fields::TOKEN, token);
        self.http.details().iter().for_each(|(name, value)| details.set(name, value.clone()));
        // An assertion is left out: it would have expired by the time that it is needed.
        if let Some(secret) = &self.registration.secret {
            details.set(SECRET, cx.token(secret).ok()?);
        }
        Some(Revocation { kind: REVOKER.kind.to_owned(), details, lingers: false })
    }

    fn identity(&self) -> Fields {
        let offers = |method| self.provider.supports("token_endpoint_auth_methods", method);
        let must_post = offers("client_secret_post") && !offers("client_secret_basic");
        let method = self.registration.method.unwrap_or(if must_post { "post" } else { "basic" });
        Fields::default()
            .with("address", self.address.as_str())
            .with("client_id", self.registration.id.as_str())
            .with("client_auth", method)
    }
}

/// Ends nothing, but has `logout` say that a session lives on.
pub(super) fn unrevocable() -> Revocation {
    Revocation { kind: REVOKER.kind.to_owned(), details: Fields::default(), lingers: true }
}

/// `form` with the user's parameters in place of its own. An empty one removes a parameter.
pub(super) fn overlaid<'a>(form: &Form<'a>, extra: &'a Fields) -> Vec<(&'a str, &'a str)> {
    let own = form.iter().copied().filter(|(name, _)| extra.get(name).is_none());
    let all = own.chain(extra.iter().map(|(name, value)| (name, value.expose())));
    all.filter(|(_, value)| !value.is_empty()).collect()
}

/// The code of a reply in which the provider says no, as opposed to "not now".
pub(super) fn refusal(reply: &Reply) -> Option<&str> {
    oauth::code(reply).filter(|_| !is_outage(reply))
}

pub(super) fn is_outage(reply: &Reply) -> bool {
    matches!(oauth::code(reply), Some("temporarily_unavailable" | "server_error"))
        || reply.error("").kind == Kind::Unavailable
}

/// A maintenance page may well have status 200.
pub(super) fn not_an_answer(reply: &Reply) -> Error {
    Error::unavailable(format!("{} sent a page in place of an answer", reply.origin))
        .hint("try again later")
}

/// Authenticates in exactly one way: providers refuse two.
fn send(http: &Http, url: Url, client: &Fields, form: &Form) -> Result<Reply> {
    let (id, mut form) = (client.expose("client_id"), form.to_vec());
    let basic = client.get(SECRET).filter(|_| client.expose("client_auth") == "basic");
    if basic.is_none() {
        form.retain(|(name, _)| *name != "client_id");
        form.extend([("client_id", id), ("client_secret", client.expose(SECRET))]);
    }
    if let Some(assertion) = client.get(ASSERTION).map(Secret::expose) {
        form.extend([("client_assertion_type", JWT_BEARER), ("client_assertion", assertion)]);
    }
    let mut call = Call::form(url, &form);
    if let Some(secret) = basic {
        // RFC 6749, 2.3.1.
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        call = call.basic(&encode(id), &encode(secret.expose()).into());
    }
    let mut reply = http.send(&call)?;
    // Some providers answer with a form, under any content type.
    if reply.json.is_null() {
        let fields = form_urlencoded::parse(reply.text.expose().trim().as_bytes());
        reply.json = fields.map(|(name, value)| (name.into_owned(), value.into_owned())).collect();
    }
    Ok(reply)
}

/// The body decides, since GitHub sends its errors with status 200.
fn accept(http: &Http, reply: Reply) -> Result<Reply> {
    let Some(code) = oauth::code(&reply) else {
        return if reply.is_success() { Ok(reply) } else { Err(http.foreign(&reply)) };
    };
    let error = reply.error(&oauth::said(&reply));
    Err(match code {
        _ if is_outage(&reply) => error.kind(Kind::Unavailable).hint("try again later"),
        "invalid_client" => {
            error.hint("check `client_id`, its secret or assertion, and `client_auth`")
        }
        "invalid_scope" => error.hint("check `scopes`"),
        "invalid_target" => error.hint("check `audience` and `parameters`"),
        _ => error.hint("check the credential's settings against the client's registration"),
    })
}

fn revoke(http: Http, details: &Fields) -> Result<()> {
    if details.is_empty() {
        return Ok(());
    }
    let mut client = details.clone();
    http.details().iter().for_each(|(name, value)| client.set(name, value.clone()));
    let url = http::endpoint("the revocation endpoint", details.expose("endpoint"))?;
    let form = [
        ("token", details.expose(Fields::TOKEN)),
        ("token_type_hint", details.expose("token_type")),
    ];
    let reply = send(&http, url, &client, &form)?;
    match refusal(&reply) {
        // Google's answer for one that is already dead.
        Some("invalid_token") => Ok(()),
        Some("unsupported_token_type") => {
            Err(Error::refused(format!("{} cannot revoke this kind of token", reply.origin))
                .hint("wait for it to expire"))
        }
        _ if reply.text.expose().trim_start().starts_with('<') && reply.is_success() => {
            Err(not_an_answer(&reply))
        }
        _ => accept(&http, reply).map(drop),
    }
}
