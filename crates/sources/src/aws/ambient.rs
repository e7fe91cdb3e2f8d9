//! The keys that AWS gives to a container or an instance. They are used only if the config or
//! a profile asks for them.

use std::convert::Infallible;

use freshcred_core::engine::Context;
use freshcred_core::{Environment, Error, Hasher, Kind, Result, Secret, Timestamp, Value, os};
use freshcred_net::http::{self, Address, Call, Http, Reply, transport};
use serde::Deserialize;
use url::Url;

use super::keys::Keys;
use super::network::is_true;

const RELATIVE_URI: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
const FULL_URI: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const TOKEN: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN";
const TOKEN_FILE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
const INSTANCE_ENDPOINT: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";

/// ECS's agent, and that of EKS Pod Identity.
const AGENTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];

#[derive(Clone)]
pub(crate) enum Ambient {
    /// With the secret that the agent wants, if any.
    Container(Option<Value>),
    Instance,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: Secret,
    secret_access_key: Secret,
    token: Secret,
    expiration: String,
    account_id: Option<String>,
    role_arn: Option<String>,
}

impl Ambient {
    pub(super) fn container(env: &dyn Environment) -> Self {
        let in_file = env.path(TOKEN_FILE).map(Value::file);
        Self::Container(in_file.or_else(|| env.is_set(TOKEN).then(|| Value::env(TOKEN))))
    }

    pub(super) fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        match self {
            Self::Container(_) => key.add(container_url(env)?.as_str()),
            Self::Instance => key.add(instance_address(env)?.as_str()),
        }
        key.add(os::machine());
        Ok(())
    }

    pub(super) fn keys(&self, cx: &mut Context) -> Result<Keys> {
        match self {
            Self::Container(token) => {
                let mut call = Call::get(container_url(cx.env())?);
                if let Some(token) = token {
                    call = call.header("authorization", cx.token(token)?);
                }
                request_keys(&Http::open(cx, &transport::for_metadata())?, &call, None)
                    .map_err(|error| error.hint("check that the task or the pod has a role"))
            }
            Self::Instance => instance_keys(cx, &instance_address(cx.env())?),
        }
    }
}

/// The keys of the instance's role, by version 2 of the metadata service at `address`.
pub(crate) fn instance_keys(cx: &mut Context, address: &Address) -> Result<Keys> {
    let http = Http::open(cx, &transport::for_metadata())?;
    let roles = "/latest/meta-data/iam/security-credentials/";
    let ask = || {
        let call = Call::put_empty(address.join("/latest/api/token"));
        let token =
            request_word(&http, &call.header("x-aws-ec2-metadata-token-ttl-seconds", "60"))?;
        let get =
            |path: &str| Call::get(address.join(path)).header("x-aws-ec2-metadata-token", &*token);
        let role = request_word(&http, &get(roles))?;
        request_keys(&http, &get(&format!("{roles}{}", http::segment(&role))), Some(role))
    };
    ask().map_err(|error| {
        error
            .hint("attach a role to the instance; in a container, its metadata hop limit must be 2")
    })
}

fn request(http: &Http, call: &Call, is_answer: fn(&Reply) -> bool) -> Result<Reply> {
    http.ask::<Infallible>(call, is_answer)?.into_reply()
}

fn request_word(http: &Http, call: &Call) -> Result<String> {
    let is_word = |reply: &Reply| {
        let text = reply.text.expose().trim();
        !text.is_empty() && !text.contains(['<', ' '])
    };
    Ok(request(http, call, is_word)?.text.expose().trim().to_owned())
}

fn request_keys(http: &Http, call: &Call, role: Option<String>) -> Result<Keys> {
    let reply = request(http, call, |reply| reply.has_any(&["AccessKeyId"]))?;
    let issued: Issued = reply.parse()?;
    let expiry = Timestamp::parse(&issued.expiration).ok_or_else(|| reply.missing("Expiration"))?;
    let mut keys = Keys::new(issued.access_key_id, issued.secret_access_key, Some(issued.token));
    keys.set_account(issued.account_id.as_deref());
    (keys.expires_at, keys.display_name) = (Some(reply.local(expiry)), issued.role_arn.or(role));
    Ok(keys)
}

fn container_url(env: &dyn Environment) -> Result<Url> {
    let (name, text) = match (env.var(RELATIVE_URI)?, env.var(FULL_URI)?) {
        (Some(path), _) => (RELATIVE_URI, format!("http://{}{path}", AGENTS[0])),
        (None, Some(url)) => (FULL_URI, url),
        (None, None) => {
            let message = format!("neither {RELATIVE_URI} nor {FULL_URI} is set");
            return Err(Error::new(Kind::Absent, message).hint("give the task or the pod a role"));
        }
    };
    let url = http::endpoint(name, &text)?;
    let host = url.host_str().unwrap_or_default();
    if url.scheme() == "https" || AGENTS.contains(&host) || http::is_loopback(&url) {
        return Ok(url);
    }
    Err(Error::config(format!("{name} names {host}, which is not on this machine and has no TLS"))
        .hint("use https, loopback, or the address of AWS's agent"))
}

fn instance_address(env: &dyn Environment) -> Result<Address> {
    if env.var("AWS_EC2_METADATA_DISABLED")?.is_some_and(|flag| is_true(&flag)) {
        let error =
            Error::new(Kind::Absent, "AWS_EC2_METADATA_DISABLED rules out the instance's role");
        return Err(
            error.hint("unset it, or get the keys another way, such as with `profile` or `sso`")
        );
    }
    let text = env.var(INSTANCE_ENDPOINT)?;
    Address::parse(text.as_deref().unwrap_or("http://169.254.169.254"))
        .map_err(|error| error.context(INSTANCE_ENDPOINT))
}
