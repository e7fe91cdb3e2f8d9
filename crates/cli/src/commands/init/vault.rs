//! A login for the Vault that the `VAULT_` variables name.

use freshcred_core::{Error, Result, os};

use super::call::refuse_shell_variables;
use super::draft::Credential;
use super::proposal::Proposal;
use super::questions::Questions;
use super::wiring::SetupCall;

/// The first is the default, since it works with every auth method.
const METHODS: &[&str] = &["stored", "oidc", "ldap", "userpass"];

/// These change who you are or whom you trust, and a login with an `address` does not read them.
const UNTRANSLATED: &[&str] = &[
    "VAULT_AGENT_ADDR",
    "VAULT_CLIENT_CERT",
    "VAULT_CLIENT_KEY",
    "VAULT_HEADERS",
    "VAULT_MFA",
    "VAULT_SKIP_VERIFY",
    "VAULT_SRV_LOOKUP",
];

pub(super) fn propose(proposal: &mut Proposal, questions: &Questions) -> Result<()> {
    if os::is_set("VAULT_TOKEN") {
        let cause = Error::config("init copies no secret");
        proposal.leave_alone(
            "VAULT_TOKEN",
            &cause.hint("unset it, since the Vault CLI does not ask freshcred while it is set"),
        );
    }
    let mut login = match server() {
        Ok(Some(login)) => login,
        Ok(None) => return Ok(()),
        Err(cause) => {
            proposal.leave_alone("VAULT_ADDR", &cause);
            return Ok(());
        }
    };
    let question = "How do you log in to Vault? `stored` keeps what `vault login` gets.";
    let method = questions.choose(question, METHODS)?;
    login.set("method", method);
    if method == "stored" {
        proposal.notes.push(
            "run `vault login` once after the setup commands; for freshcred to log in to Vault by itself, \
             set another `method`"
                .into(),
        );
    } else {
        ask_details(&mut login, method, questions)?;
    }
    let name = proposal.draft.add(login, "Your login to the Vault of VAULT_ADDR.".into());
    proposal.draft.vault_helper = Some(name);
    proposal.wiring.push(SetupCall::new("vault", &[]));
    Ok(())
}

/// A login that still lacks its method. `None` if no server is named.
fn server() -> Result<Option<Credential>> {
    let Some(address) = os::var("VAULT_ADDR")? else { return Ok(None) };
    refuse_shell_variables(UNTRANSLATED)?;
    let mut login = Credential::new("vault", "vault-login");
    login.set_address("address", &address)?;
    for (variable, key) in
        [("VAULT_NAMESPACE", "namespace"), ("VAULT_TLS_SERVER_NAME", "tls_server_name")]
    {
        if let Some(text) = os::var(variable)? {
            login.set(key, &text);
        }
    }
    if let Some(path) = os::var("VAULT_CACERT")?.or(os::var("VAULT_CAPATH")?) {
        login.set_path("ca_file", &path)?;
    }
    Ok(Some(login))
}

fn ask_details(login: &mut Credential, method: &str, questions: &Questions) -> Result<()> {
    let mount = questions.ask("Where is that auth method mounted?", method)?;
    if mount != method {
        login.set("mount", &mount);
    }
    if method == "oidc" {
        let role = questions.ask("Which role? Leave it empty for the mount's default.", "")?;
        if !role.is_empty() {
            login.set("role", &role);
        }
        return Ok(());
    }
    let usual = os::var("USER")?.or(os::var("USERNAME")?).unwrap_or_default();
    let mut username = String::new();
    while username.is_empty() {
        username = questions.ask("What is your user name there?", &usual)?;
    }
    login.set("username", &username);
    Ok(())
}
