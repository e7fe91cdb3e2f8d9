//! The system's keyrings, each holding a secret under a name.
//!
//! Secret Service and the macOS keychain are reached through their own programs: a library for
//! either would be loaded by every call, encrypted or not.

use std::io::Write as _;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Secret, text};

const SERVICE: &str = "freshcred";
const SECURITY: &str = "/usr/bin/security";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keyring {
    Keychain,
    SecretService,
    Kernel,
    CredentialManager,
}

impl Keyring {
    /// Those worth trying here, best first.
    pub fn candidates() -> Vec<Self> {
        let has_secret_service = cfg!(unix)
            && super::var("DBUS_SESSION_BUS_ADDRESS").is_some()
            && super::find_program(Path::new("secret-tool")).is_some();
        let all = [
            (Self::Keychain, cfg!(target_os = "macos")),
            (Self::CredentialManager, cfg!(windows)),
            (Self::SecretService, has_secret_service),
            (Self::Kernel, cfg!(target_os = "linux")),
        ];
        all.into_iter().filter_map(|(keyring, is_here)| is_here.then_some(keyring)).collect()
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Keychain => "the keychain",
            Self::SecretService => "Secret Service",
            Self::Kernel => "the kernel keyring",
            Self::CredentialManager => "the Credential Manager",
        }
    }

    pub fn read(self, name: &str, timeout: Duration) -> Result<Option<Secret>> {
        let found = match self {
            Self::Keychain => {
                let arguments = ["find-generic-password", "-s", SERVICE, "-a", name, "-w"];
                tool(SECURITY, &arguments, "", Some(44), timeout)
            }
            Self::SecretService => {
                let arguments = ["lookup", "service", SERVICE, "account", name];
                tool("secret-tool", &arguments, "", Some(1), timeout)
            }
            #[cfg(target_os = "linux")]
            Self::Kernel => kernel::read(name),
            #[cfg(windows)]
            Self::CredentialManager => windows::read(name),
            _ => Err(Error::config("this system has none")),
        };
        found.map_err(|error| error.context(format_args!("cannot read {}", self.label())))
    }

    /// `name` and `secret` must be plain words, since `security` splits its input as a shell does.
    pub fn write(self, name: &str, secret: &Secret, timeout: Duration) -> Result<()> {
        let secret = secret.expose();
        let written = match self {
            Self::Keychain => {
                let line = format!("add-generic-password -s {SERVICE} -a {name} -w {secret}\n");
                tool(SECURITY, &["-i"], Secret::from(line).expose(), None, timeout).map(drop)
            }
            Self::SecretService => {
                let label = "--label=freshcred cache key";
                let arguments = ["store", label, "service", SERVICE, "account", name];
                tool("secret-tool", &arguments, secret, None, timeout).map(drop)
            }
            #[cfg(target_os = "linux")]
            Self::Kernel => kernel::write(name, secret),
            #[cfg(windows)]
            Self::CredentialManager => windows::write(name, secret),
            _ => Err(Error::config("this system has none")),
        };
        written.map_err(|error| error.context(format_args!("cannot write to {}", self.label())))
    }
}

/// Runs a keyring's program with `input` on its stdin. The exit code `absent` gives `None`.
fn tool(
    program: &str,
    arguments: &[&str],
    input: &str,
    absent: Option<i32>,
    timeout: Duration,
) -> Result<Option<Secret>> {
    let path = super::find_program(Path::new(program))
        .ok_or_else(|| Error::config(format!("there is no program `{program}`")))?;
    let mut command = Command::new(&path);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|error| Error::io("run", &path, &error))?;
    // It fits in the pipe, and a program that does not read it says so by its status.
    let _ = child.stdin.take().expect("stdin is piped").write_all(input.as_bytes());
    let (status, output) = super::child::collect(&mut child, timeout).map_err(|error| {
        let _ = child.kill().and_then(|()| child.wait());
        Error { message: format!("`{program}` {}", error.message), ..error }
    })?;
    let output = Secret::from(text::decode(output).unwrap_or_default());
    match status.code() {
        Some(0) => Ok(Some(output.trimmed())),
        Some(code) if Some(code) == absent => Ok(None),
        _ => Err(Error::config(format!("`{program}` failed ({status})"))),
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use linux_keyutils::{KeyError, KeyRing, KeyRingIdentifier};
    use zeroize::Zeroizing;

    use super::{Error, Result, SERVICE, Secret};

    pub(super) fn read(name: &str) -> Result<Option<Secret>> {
        let mut bytes = Zeroizing::new([0; 128]);
        let key = session().and_then(|ring| ring.search(&format!("{SERVICE}:{name}")));
        match key.and_then(|key| key.read(&mut *bytes)) {
            Ok(length) => {
                Ok(bytes.get(..length).and_then(|key| str::from_utf8(key).ok()).map(Secret::from))
            }
            Err(KeyError::KeyDoesNotExist | KeyError::KeyExpired | KeyError::KeyRevoked) => {
                Ok(None)
            }
            Err(error) => Err(refusal(error)),
        }
    }

    /// Into the user's keyring where the session links to it, so that other logins find it too.
    pub(super) fn write(name: &str, secret: &str) -> Result<()> {
        let session = session().map_err(refusal)?;
        let links = session.get_links(1024).map_err(refusal)?;
        let user = links.iter().filter_map(|link| link.as_ring()).find(|ring| {
            ring.metadata().is_ok_and(|about| about.get_description().starts_with("_uid."))
        });
        let added = user.unwrap_or(session).add_key(&format!("{SERVICE}:{name}"), secret);
        added.map(drop).map_err(refusal)
    }

    /// Never a new one, which would end with this process.
    fn session() -> Result<KeyRing, KeyError> {
        KeyRing::from_special_id(KeyRingIdentifier::Session, false)
    }

    fn refusal(error: KeyError) -> Error {
        Error::config(format!("the kernel answered {error:?}"))
    }
}

#[cfg(windows)]
mod windows {
    use keyring_core::api::CredentialStoreApi as _;
    use keyring_core::{Entry, Error as Failure};

    use super::{Error, Result, SERVICE, Secret};

    pub(super) fn read(name: &str) -> Result<Option<Secret>> {
        match entry(name).and_then(|entry| entry.get_password()) {
            Ok(secret) => Ok(Some(secret.into())),
            Err(Failure::NoEntry) => Ok(None),
            Err(error) => Err(Error::config(error.to_string())),
        }
    }

    pub(super) fn write(name: &str, secret: &str) -> Result<()> {
        let written = entry(name).and_then(|entry| entry.set_password(secret));
        written.map_err(|error| Error::config(error.to_string()))
    }

    fn entry(name: &str) -> Result<Entry, Failure> {
        windows_native_keyring_store::Store::new()?.build(SERVICE, name, None)
    }
}
