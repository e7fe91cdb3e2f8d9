//! Requests to AWS's services, and what their errors mean.

use freshcred_core::{Error, Fields, Kind, Result, Timestamp, debug, duration};
use freshcred_net::http::{self, Call, Http, Outgoing, Reply, Verdict};

use super::keys::Keys;
use super::network::Service;
use super::sigv4::Signer;

/// AWS sends these with status 400.
const TEMPORARY: [&str; 8] = [
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "TooManyRequestsException",
    "RequestLimitExceeded",
    "SlowDown",
    "RequestTimeout",
    "IDPCommunicationError",
];

const WRONG_SETTINGS: [&str; 5] = [
    "ValidationError",
    "ValidationException",
    "MalformedPolicyDocument",
    "PackedPolicyTooLarge",
    "RegionDisabledException",
];

/// An error of any service, in XML or in JSON.
pub(super) struct Failure {
    pub(super) code: String,
    message: String,
    /// How far AWS's clock is ahead of this one, in milliseconds.
    skew: Option<i64>,
}

impl http::Failure for Failure {
    fn read(reply: &Reply) -> Option<Self> {
        let member = |names: &[&str]| names.iter().find_map(|name| reply.json[name].as_str());
        let in_json = reply.header("x-amzn-errortype").or(member(&["__type"]));
        let (code, message) = match in_json {
            // It may have a namespace before it, and a URL after it.
            Some(code) => (
                code.split(':').next()?.rsplit('#').next()?.to_owned(),
                member(&["message", "Message", "error_description"]).unwrap_or_default().to_owned(),
            ),
            None => (element(reply, "Code")?, element(reply, "Message").unwrap_or_default()),
        };
        let skew =
            reply.header("date").and_then(Timestamp::parse).map(|date| date.0 - reply.sent_at.0);
        Some(Self { code, message, skew })
    }

    fn message(&self) -> String {
        // After its first line, the error for a signature quotes the whole request.
        match self.message.lines().next() {
            Some(message) => format!("{}: {message}", self.code),
            None => self.code.clone(),
        }
    }

    fn outage_hint(&self, reply: &Reply) -> Option<&'static str> {
        (TEMPORARY.contains(&&*self.code) || reply.has_outage_status()).then_some("try again later")
    }
}

impl Failure {
    /// Whether a signature was refused only for its time.
    fn is_skew(&self) -> bool {
        ["RequestExpired", "RequestTimeTooSkewed"].contains(&&*self.code)
            || self.message.starts_with("Signature expired")
            || self.message.starts_with("Signature not yet current")
    }

    /// Classifies a refusal. `parent` names the credential that was presented, and `hint` is the
    /// next step for a lack of rights.
    pub(super) fn explain(&self, error: Error, parent: Option<&str>, hint: &str) -> Error {
        match &*self.code {
            _ if self.is_skew() => Error { status: None, ..error }
                .kind(Kind::Unavailable)
                .hint("this machine's clock is wrong: set it by NTP"),
            "ExpiredToken" | "ExpiredTokenException" => {
                let error = error.hint("supply keys or a token that have not expired");
                match parent {
                    Some(name) => Error { parent: Some(name.into()), ..error.kind(Kind::Rejected) },
                    None => error,
                }
            }
            "InvalidClientTokenId" | "UnrecognizedClientException" => error.hint(
                "check the access key's ID and session token, and that the key and the region \
                     are in the same AWS partition",
            ),
            "SignatureDoesNotMatch" | "InvalidSignatureException" => {
                error.hint("check the secret access key")
            }
            code if WRONG_SETTINGS.contains(&code) => {
                error.kind(Kind::Config).hint("correct the setting that AWS names")
            }
            _ => error.hint(hint),
        }
    }
}

/// Sends requests to one service, signed with one set of keys.
pub(super) struct Client<'a> {
    pub(super) http: Http,
    pub(super) keys: Keys,
    pub(super) service: Service,
    pub(super) region: &'a str,
}

impl Client<'_> {
    /// Sends a request. If AWS finds its time wrong, signs it for AWS's time and sends it once more.
    pub(super) fn ask(
        &self,
        call: impl Fn() -> Call,
        is_answer: fn(&Reply) -> bool,
    ) -> Result<Verdict<Failure>> {
        match self.ask_once(call(), 0, is_answer)? {
            Verdict::No(failure @ Failure { skew: Some(skew), .. }, _) if failure.is_skew() => {
                let span = std::time::Duration::from_millis(skew.unsigned_abs());
                debug!("the clock of AWS is {} from this one", duration::format(span));
                self.ask_once(call(), skew, is_answer)
            }
            verdict => Ok(verdict),
        }
    }

    /// As [`Self::ask`], but a refusal is an error. `hint` is the next step for a lack of rights.
    pub(super) fn require(
        &self,
        call: impl Fn() -> Call,
        is_answer: fn(&Reply) -> bool,
        hint: &str,
    ) -> Result<Reply> {
        let parent = self.keys.parent.as_deref();
        self.ask(call, is_answer)?.or_explain(|failure, error| failure.explain(error, parent, hint))
    }

    /// Sends a request once, dated `skew` milliseconds from now.
    pub(super) fn ask_once(
        &self,
        call: Call,
        skew: i64,
        is_answer: fn(&Reply) -> bool,
    ) -> Result<Verdict<Failure>> {
        let signer = Signer {
            keys: self.keys.clone(),
            region: self.region.to_owned(),
            service: self.service.name,
            time: Timestamp(self.http.clock.now().wall.0 + skew),
        };
        let call = call.signed(move |request| {
            // A gateway may change or remove any other header.
            let mut own = Fields::default();
            for (name, value) in request.headers.iter() {
                if name == "content-type" || name.starts_with("x-amz-") {
                    own.set(name, value.clone());
                }
            }
            Ok(signer.headers(&Outgoing { headers: &own, ..*request }))
        });
        self.http.ask(&call, is_answer)
    }
}

/// The text of the first element with this name in an XML reply, at any depth.
pub(super) fn element(reply: &Reply, name: &str) -> Option<String> {
    let document = roxmltree::Document::parse(reply.text.expose().trim()).ok()?;
    let found = document.descendants().find(|node| node.tag_name().name() == name)?;
    found.text().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A time that JSON gives as seconds since 1970, on the local clock.
pub(super) fn local_time(reply: &Reply, seconds: f64) -> Timestamp {
    reply.local(Timestamp((seconds * 1000.0) as i64))
}
