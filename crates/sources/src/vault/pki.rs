//! `source = "vault-pki"`: a certificate and its key.

use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::history::HandleKind;
use freshcred_core::{
    Declaration, Error, Fields, Grant, Kind, Life, Result, Route, Secret, Source, SourceKind,
    Timestamp, Upkeep,
};
use freshcred_net::expiry;
use freshcred_net::http::{self, Reply, segment, segments};
use freshcred_net::pem::Pair;
use freshcred_net::signing::generate_key;
use rcgen::{CertificateParams, DistinguishedName, DnType};
use serde::Deserialize;
use serde_json::json;

use super::client::{Data, errors, request_id, seconds};
use super::lease::{self, ParentLogin};

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "vault-pki",
    keys: &[
        &[
            Key::new("mount", Shape::Text, "Where the PKI engine is mounted. Default: pki."),
            Key::required("role", Shape::Text, "The role to issue with."),
            Key::new("common_name", Shape::Text, "The certificate's common name."),
            Key::new("alt_names", Shape::Texts, "More host names or email addresses."),
            Key::new("ip_sans", Shape::Texts, "IP addresses."),
            Key::new("uri_sans", Shape::Texts, "URIs, such as a SPIFFE ID."),
            Key::new("ttl", Shape::Duration, "The lifetime to ask for. Default: the role's."),
            Key::new(
                "local_key",
                Shape::Flag,
                "Make a P-256 key here, and send only a signing request.",
            ),
        ],
        lease::KEYS,
        http::KEYS,
    ],
    read: Pki::read,
    renew: None,
    check: Some(|pki, cx, credential| pki.parent.check(cx, credential)),
    revokers: &[lease::REVOKER],
};

struct Pki {
    parent: ParentLogin,
    path: String,
    common_name: Option<String>,
    alt_names: Vec<String>,
    ip_sans: Vec<String>,
    uri_sans: Vec<String>,
    ttl: Option<Duration>,
    has_local_key: bool,
}

#[derive(Deserialize)]
struct Issued {
    certificate: String,
    /// Absent if the key was made here.
    private_key: Option<Secret>,
    issuing_ca: Option<String>,
    ca_chain: Option<Vec<String>>,
}

impl Pki {
    fn read(table: &Table) -> Result<Self> {
        let has_local_key = table.flag("local_key")?;
        let mount = segments(table.optional("mount", Item::str)?.unwrap_or("pki"));
        // Vault's own CLI takes these with commas.
        let names = |key| {
            Ok(table
                .texts(key)?
                .iter()
                .flat_map(|text| text.split(','))
                .map(|name| name.trim().to_owned())
                .collect())
        };
        Ok(Self {
            parent: ParentLogin::read(table)?,
            path: format!(
                "{mount}/{}/{}",
                if has_local_key { "sign" } else { "issue" },
                segment(table.require("role")?.str()?)
            ),
            common_name: table.optional("common_name", Item::text)?,
            alt_names: names("alt_names")?,
            ip_sans: names("ip_sans")?,
            uri_sans: table.texts("uri_sans")?,
            ttl: table.optional("ttl", Item::ttl)?,
            has_local_key,
        })
    }

    /// A new key and its signing request. By default a role takes the names from the request alone.
    fn signing_request(&self) -> Result<(Secret, String)> {
        let key = generate_key()?;
        let request = || {
            let (emails, hosts): (Vec<_>, Vec<_>) =
                self.alt_names.iter().cloned().partition(|name| name.contains('@'));
            let mut params = CertificateParams::new([hosts, self.ip_sans.clone()].concat())?;
            for email in emails {
                params.subject_alt_names.push(rcgen::SanType::Rfc822Name(email.try_into()?));
            }
            for uri in &self.uri_sans {
                params.subject_alt_names.push(rcgen::SanType::URI(uri.as_str().try_into()?));
            }
            params.distinguished_name = DistinguishedName::new();
            if let Some(name) = &self.common_name {
                params.distinguished_name.push(DnType::CommonName, name);
            }
            params.serialize_request(&key)?.pem()
        };
        let request = request().map_err(|error| {
            Error::config(format!("cannot make a signing request: {error}"))
                .hint("check `alt_names`, `ip_sans` and `uri_sans`")
        })?;
        Ok((key.serialize_pem().into(), request))
    }
}

impl Source for Pki {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let vault = self.parent.connect(cx)?;
        let mut body = json!({
            "common_name": self.common_name.as_deref().unwrap_or_default(),
            "alt_names": self.alt_names.join(","),
            "ip_sans": self.ip_sans,
            "uri_sans": self.uri_sans,
            "ttl": self.ttl.map_or(0, seconds),
        });
        let (local_key, request) =
            self.has_local_key.then(|| self.signing_request()).transpose()?.unzip();
        if let Some(request) = request {
            body["csr"] = request.into();
        }
        let reply = vault.send(&self.path, Some(&body))?;
        let wants_rsa = self.has_local_key && errors(&reply).contains("keys of type");
        let hint = "`local_key` makes a P-256 key: give the role the key_type ec or any";
        let reply = vault
            .accept(&self.path, reply)
            .map_err(|error| if wants_rsa { error.hint(hint) } else { error })?;
        let (fields, expiry) = assemble(&reply, local_key)
            .map_err(|error| error.kind(Kind::Other).context("Vault's reply"))?;
        let handle = HandleKind::Serial.of(fields.expose("serial_number"));
        let grant = vault.leased(&reply, &fields, Some(expiry)).unwrap_or_else(|| Grant {
            upkeep: Upkeep::None,
            ..Grant::new(fields, Life::Until(expiry))
        });
        Ok(Grant { handle, request_id: request_id(&reply), ..grant })
    }

    fn route(&self, cx: &mut Context) -> Result<Option<Route>> {
        Ok(self.parent.server.connect(cx)?.route().into())
    }
}

fn assemble(reply: &Reply, local_key: Option<Secret>) -> Result<(Fields, Timestamp)> {
    let issued = reply.parse::<Data<Issued>>()?.data;
    let key = local_key.or(issued.private_key).ok_or_else(|| reply.missing("data/private_key"))?;
    let mut issuers = issued.ca_chain.unwrap_or_default();
    if issuers.is_empty() {
        issuers.push(issued.issuing_ca.ok_or_else(|| reply.missing("data/issuing_ca"))?);
    }
    let chain = format!("{}\n{}", issued.certificate, issuers.join("\n"));
    let pair = Pair::parse(&chain, Some(key.expose()))?;
    // Vault can be told to issue a certificate that outlasts its CA, but nobody accepts it then.
    let end = pair.leaf().expires_at;
    let end = expiry::of(&issuers[0]).map_or(end, |issuer_end| issuer_end.min(end));
    // The root, or where Vault does not have it, the highest CA that it has.
    Ok((pair.fields(issuers.last().map(String::as_str))?, reply.local(end)))
}
