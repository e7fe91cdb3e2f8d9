//! What the CLI's own command line says: which server it talks to, and how it got a token.
//!
//! The CLI passes none of its flags on to a helper, so they are read from its process.

use std::collections::BTreeMap;
use std::path::Path;

use freshcred_core::{Error, Result, os};
use freshcred_sources::vault::Location;

/// The flags that choose the server, and the variables that they override, without `VAULT_`.
const SERVER_FLAGS: [(&str, &str); 4] = [
    ("address", "ADDR"),
    ("agent-address", "AGENT_ADDR"),
    ("namespace", "NAMESPACE"),
    ("ns", "NAMESPACE"),
];
/// The same for TLS, which is needed to look up a new token.
const TLS_FLAGS: [(&str, &str); 6] = [
    ("ca-cert", "CACERT"),
    ("ca-path", "CAPATH"),
    ("client-cert", "CLIENT_CERT"),
    ("client-key", "CLIENT_KEY"),
    ("tls-server-name", "TLS_SERVER_NAME"),
    ("tls-skip-verify", "SKIP_VERIFY"),
];
/// The flags that take no value, of the commands that take any number of arguments.
const SWITCHES: [&str; 13] = [
    "dev",
    "disable-redirects",
    "f",
    "force",
    "no-exec",
    "no-print",
    "no-store",
    "non-interactive",
    "output-curl-string",
    "output-policy",
    "policy-override",
    "tls-skip-verify",
    "token-only",
];
/// The commands that have subcommands.
const GROUPS: [&str; 16] = [
    "agent",
    "audit",
    "auth",
    "events",
    "kv",
    "lease",
    "namespace",
    "operator",
    "pki",
    "plugin",
    "policy",
    "print",
    "secrets",
    "token",
    "transform",
    "transit",
];

/// The command line of a `vault` or `bao` that has run the helper. Empty for any other caller.
#[derive(Default)]
pub(super) struct Caller {
    command: String,
    /// The flags that the CLI obeys.
    flags: BTreeMap<String, String>,
    /// A flag that chooses the server stands after an argument, where the CLI may not obey it.
    has_late_flag: bool,
}

impl Caller {
    pub(super) fn of_this_process() -> Self {
        Self::parse(&os::caller_arguments())
    }

    fn parse(line: &[String]) -> Self {
        let is_cli = |program: &String| {
            let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
            ["vault", "bao"].iter().any(|cli| name.to_lowercase().contains(cli))
        };
        let Some((_, words)) = line.split_first().filter(|(program, _)| is_cli(program)) else {
            return Self::default();
        };
        let mut caller =
            Self { command: words.first().cloned().unwrap_or_default(), ..Self::default() };
        let mut rest = words[command_length(words)..].iter().peekable();
        // As Go's flags do, these end at the first argument.
        while let Some((name, value)) = rest.peek().copied().and_then(|word| flag(word)) {
            rest.next();
            let is_switch =
                SWITCHES.contains(&name) || rest.peek().is_none_or(|next| flag(next).is_some());
            let value = match value {
                None if is_switch => "true",
                None => rest.next().map_or("", String::as_str),
                Some(value) => value,
            };
            caller.flags.insert(name.to_owned(), value.to_owned());
        }
        let chooses_server =
            |(name, _): (&str, _)| SERVER_FLAGS.iter().any(|(known, _)| *known == name);
        caller.has_late_flag = rest.filter_map(|word| flag(word)).any(chooses_server);
        caller
    }

    /// Makes this process's variables name the server that the CLI talks to.
    pub(super) fn follow_server(&self) -> Result<()> {
        if self.has_late_flag {
            let cause = "a flag that names the server stands after an argument, so the server is not certain";
            return Err(Error::usage(cause).hint("put the CLI's flags before its arguments"));
        }
        // The CLI's own variable for an agent wins over both of its flags for an address.
        let has_agent = os::is_set("VAULT_AGENT_ADDR");
        self.set_variables(&SERVER_FLAGS[if has_agent { 2 } else { 0 }..]);
        Ok(())
    }

    /// Makes this process's variables trust the server as the CLI does.
    pub(super) fn follow_tls(&self) {
        self.set_variables(&TLS_FLAGS);
    }

    fn set_variables(&self, table: &[(&str, &str)]) {
        let is_bao =
            os::is_set("BAO_ADDR") && os::path_var("BAO_ADDR") == os::path_var("VAULT_ADDR");
        for (flag, variable) in table {
            let Some(value) = self.flags.get(*flag) else { continue };
            for prefix in ["VAULT"].into_iter().chain(is_bao.then_some("BAO")) {
                os::change_variable(&format!("{prefix}_{variable}"), Some(value));
            }
        }
    }

    /// Whether the CLI has just logged in with a method that makes a new token. The default method
    /// only checks a token that the person has pasted.
    pub(super) fn has_made_token(&self) -> bool {
        self.command == "login" && self.flags.get("method").is_some_and(|method| method != "token")
    }

    /// Where `vault server -dev` listens, if that is the caller. It stores its root token whatever
    /// `VAULT_ADDR` names.
    pub(super) fn dev_server(&self) -> Result<Option<Location>> {
        // This is what `bao server -dev` tells a helper.
        if self.command != "server" && os::var("VAULT_ADDR")?.as_deref() != Some("dev-server") {
            return Ok(None);
        }
        let variable = os::var("BAO_DEV_LISTEN_ADDRESS")?.or(os::var("VAULT_DEV_LISTEN_ADDRESS")?);
        let listener = self.flags.get("dev-listen-address").or(variable.as_ref());
        Ok(Some(Location::dev_server(listener.map(String::as_str))))
    }
}

/// How many of the first words name the command.
fn command_length(words: &[String]) -> usize {
    let most = match words.iter().map(String::as_str).take(3).collect::<Vec<_>>()[..] {
        ["operator", "raft", "snapshot" | "autopilot"] => 4,
        ["kv", "metadata", ..] | ["operator", "raft", ..] | ["plugin", "runtime", ..] => 3,
        [first, ..] if GROUPS.contains(&first) => 2,
        _ => 1,
    };
    words.iter().take(most).take_while(|word| !word.starts_with('-')).count()
}

/// A flag's name, and its value if that is in the same word.
fn flag(word: &str) -> Option<(&str, Option<&str>)> {
    let text = word.strip_prefix('-')?.trim_start_matches('-');
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    (!name.is_empty()).then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flags_that_the_cli_obeys_name_the_server() {
        let cases = [
            ("vault read -address=B a/b", Some("B"), false),
            ("/bin/vault kv get -field x --address B a/b", Some("B"), false),
            ("bao operator raft list-peers -detailed -address=A -address B", Some("B"), false),
            ("vault write -f a/b -address=B", None, true),
            ("vault read a/b -address=B", None, true),
            ("vault kv put a -address=B", None, true),
            ("vault audit enable file file_path=/x -address=B", None, true),
            ("vault token capabilities secret/x -address=B", None, true),
            ("vault operator raft snapshot save -address=B file", Some("B"), false),
            ("vault login - -address=B", None, true),
            ("vault write a/b address=B", None, false),
            ("nomad status -address=B", None, false),
        ];
        for (line, address, has_late_flag) in cases {
            let caller = Caller::parse(&Vec::from_iter(line.split(' ').map(str::to_owned)));
            let found = caller.flags.get("address").map(String::as_str);
            assert_eq!((found, caller.has_late_flag), (address, has_late_flag), "{line}");
        }
    }
}
