//! Finds out which certificate a server presents. Nothing is sent but the handshake.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs as _};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape};
use freshcred_core::engine::Context;
use freshcred_core::{Clock, Error, Result, Value};
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme};

use crate::crypto;
use crate::http::tls;
use crate::pem::Certificate;

/// The settings of an [`Endpoint`] that is written as a table.
pub const KEYS: &[Key] = &[
    Key::required("address", Shape::Text, "The server, as HOST:PORT."),
    Key::new("server_name", Shape::Text, "The name to send as SNI. Default: the address's host."),
    Key::new("alpn", Shape::Texts, "The protocols to offer, such as h2."),
    Key::new("client_cert", Shape::Value, "A client certificate: a path or a value."),
    Key::new("client_key", Shape::Value, "The client certificate's key: a path or a value."),
];

/// A TLS server to probe: one entry of `verify`.
#[derive(Clone)]
pub struct Endpoint {
    /// Its name in messages.
    pub label: String,
    host: String,
    port: u16,
    name: ServerName<'static>,
    alpn: Vec<String>,
    client_cert: Option<Value>,
    client_key: Option<Value>,
}

/// An endpoint with its values filled in.
pub struct Handshake<'e> {
    pub endpoint: &'e Endpoint,
    config: ClientConfig,
    clock: Arc<dyn Clock>,
}

impl Endpoint {
    /// Reads `HOST:PORT`, or a table of [`KEYS`].
    pub fn read(item: &Item) -> Result<Self> {
        if !item.is_table() {
            return Self::at(item);
        }
        let table = item.table()?;
        table.allow(&[KEYS])?;
        let mut endpoint = Self::at(&table.require("address")?)?;
        if let Some(item) = table.get("server_name") {
            endpoint.name = item.text()?.try_into().map_err(|_| item.expected("a host name"))?;
            endpoint.label = format!("{} ({})", endpoint.label, item.str()?);
        }
        endpoint.alpn = table.texts("alpn")?;
        if endpoint.alpn.iter().any(|protocol| !(1..=255).contains(&protocol.len())) {
            return Err(table.require("alpn")?.expected("a list of protocols, such as [\"h2\"]"));
        }
        if let Some(item) = table.get("client_cert") {
            endpoint.client_cert = Some(item.pem()?);
            endpoint.client_key = table.optional("client_key", Item::pem)?;
        }
        table.finish()?;
        Ok(endpoint)
    }

    fn at(item: &Item) -> Result<Self> {
        let text = item.str()?.trim();
        let label = text.strip_prefix("https://").unwrap_or(text).trim_end_matches('/');
        let parse = || {
            let (host, port) = label.rsplit_once(':')?;
            let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let host = bare.or((!host.contains(':')).then_some(host))?.to_owned();
            Some((port.parse().ok()?, ServerName::try_from(host.clone()).ok()?, host))
        };
        let (port, name, host) =
            parse().ok_or_else(|| item.expected("HOST:PORT, such as \"127.0.0.1:8443\""))?;
        let (label, alpn) = (label.to_owned(), Vec::new());
        Ok(Self { label, host, port, name, alpn, client_cert: None, client_key: None })
    }

    /// Reads the client certificate, and sets up TLS.
    pub fn prepare(&self, cx: &mut Context) -> Result<Handshake<'_>> {
        let mut read = |value: &Option<Value>| value.as_ref().map(|one| cx.value(one)).transpose();
        let (certificate, key) = (read(&self.client_cert)?, read(&self.client_key)?);
        let mut config = tls::config_with(
            Arc::new(Recorder::default()),
            certificate.as_ref().map(|text| text.expose()),
            key.as_ref().map(|text| text.expose()),
        )?;
        config.alpn_protocols = self.alpn.iter().map(|name| name.clone().into_bytes()).collect();
        // A resumed session shows no certificate.
        config.resumption = Resumption::disabled();
        Ok(Handshake { endpoint: self, config, clock: cx.clock() })
    }
}

impl Handshake<'_> {
    /// Returns the leaf certificate at each of the host's addresses. Fails if none answers.
    pub fn presented(&self, timeout: Duration) -> Result<Vec<Certificate>> {
        let Endpoint { host, port, .. } = self.endpoint;
        let addresses = (host.as_str(), *port)
            .to_socket_addrs()
            .map_err(|error| Error::unavailable(error.to_string()))?;
        let started = self.clock.now();
        let left = || timeout.checked_sub(self.clock.elapsed(started));
        let (mut leaves, mut failure) =
            (Vec::new(), Error::unavailable("its host name resolves to no address"));
        for address in addresses {
            match self.leaf_at(address, &left) {
                Ok(der) => leaves.push(Certificate::from_der(der)?),
                Err(cause) => failure = Error::unavailable(cause.to_string()),
            }
        }
        if leaves.is_empty() { Err(failure) } else { Ok(leaves) }
    }

    fn leaf_at(
        &self,
        address: SocketAddr,
        left: &dyn Fn() -> Option<Duration>,
    ) -> std::io::Result<Vec<u8>> {
        use std::io::{Error, ErrorKind};
        let late = || Error::other("the TLS handshake timed out");
        let left = || left().filter(|left| !left.is_zero()).ok_or_else(late);
        let (recorder, mut config) = (Arc::new(Recorder::default()), self.config.clone());
        config.dangerous().set_certificate_verifier(Arc::clone(&recorder) as _);
        let mut connection = ClientConnection::new(Arc::new(config), self.endpoint.name.clone())
            .map_err(Error::other)?;
        let mut socket = TcpStream::connect_timeout(&address, left()?)?;
        // Completes the handshake, so that the server logs no error. Each step has the deadline,
        // so that a server that sends slowly is cut off.
        let mut finish = || loop {
            socket.set_read_timeout(Some(left()?))?;
            socket.set_write_timeout(Some(left()?))?;
            if !connection.is_handshaking() {
                connection.send_close_notify();
                return connection.write_tls(&mut socket).map(drop);
            }
            if connection.wants_write() {
                connection.write_tls(&mut socket)?;
            } else if connection.read_tls(&mut socket)? == 0 {
                return Err(Error::other("it closed the connection"));
            }
            connection
                .process_new_packets()
                .map_err(|error| Error::other(tls::explain::explain(&error).0))?;
        };
        // A server that goes on to refuse this client has shown its certificate all the same.
        match (finish(), recorder.0.get()) {
            (_, Some(leaf)) => Ok(leaf.clone()),
            (Err(error), None) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Err(late()),
        }
    }
}

/// Accepts any server and notes its leaf, which is then compared byte for byte.
#[derive(Debug, Default)]
struct Recorder(OnceLock<Vec<u8>>);

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0.get_or_init(|| leaf.to_vec());
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto::provider().signature_verification_algorithms.supported_schemes()
    }
}
