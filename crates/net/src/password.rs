//! A user's name, with a password that is configured or asked for.

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::shell;
use freshcred_core::{Kind, Result, Secret, Value};

/// The `username` and `password` settings.
pub struct PasswordLogin {
    username: Value,
    password: Option<Value>,
}

impl PasswordLogin {
    /// Reads both settings. Only `username` is required.
    pub fn read(table: &Table) -> Result<Self> {
        Ok(Self {
            username: table.require("username")?.public_value()?,
            password: table.optional("password", Item::value)?,
        })
    }

    /// True if the password must be asked for.
    pub fn needs_person(&self) -> bool {
        self.password.is_none()
    }

    /// Passes the name and the password to `send`, and guards the account against a lockout.
    /// `realm` names the user directory, where a server has several.
    pub fn log_in<T>(
        &self,
        cx: &mut Context,
        server: &str,
        realm: &str,
        send: impl FnOnce(&str, &Secret) -> Result<T>,
    ) -> Result<T> {
        let username = cx.token(&self.username)?;
        let username = username.expose();
        if let Some(password) = &self.password {
            let password = cx.value(password)?;
            let account = [server, realm, username];
            return cx.guard_account(&account, &password, |_| send(username, &password));
        }
        // A typed password is not guarded: it is never sent twice, and the guard would store a
        // digest of a typing error, from which the password could be guessed.
        let password = cx.ask_secret(&format!("password of {username} at {server}"))?;
        send(username, &password).map_err(|error| match error.kind {
            Kind::Refused => {
                error.hint(format!("run `freshcred login {}` to try again; if the password was right, check the config", shell::last_word(cx.name())))
            }
            _ => error,
        })
    }
}
