//! Every source lives its whole life with marked standing secrets, which must reach no file, no
//! stderr and no other server.
//!
//! Each setting of an example that may be secret gets a mark, so a new source joins by itself.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use freshcred_core::config::{Key, Shape};
use freshcred_sources::REGISTRY;
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Outcome, Sandbox};
use serde_json::json;

use super::examples::{EXAMPLES, ISSUED, PARENT, WITHOUT_ISSUER, issuer, point_variables_at};
use crate::support::*;

const MARK: &str = "MARK7f3a9c";
/// The values that are no secret, or that name a file.
const UNMARKED: [&str; 7] = [
    "access_key_id",
    "client_id",
    "owner",
    "private_key",
    "service_connection",
    "tenant",
    "username",
];
/// The files in which the person keeps secrets.
const INPUTS: [&str; 2] = ["google.json", "app.pem"];

/// A person whose secrets are in their own config, while the addresses are in the team's file.
struct Person {
    sandbox: Sandbox,
    team: String,
    /// What must be in no file and no message.
    marks: Vec<String>,
}

impl Person {
    fn new(source: &str, settings: &str, has_gateway: bool) -> Self {
        let mut sandbox = sandbox();
        let mut own = "include = ['~/team.toml']\n".to_owned();
        let (mut team, mut keys) = (String::new(), Vec::new());
        let whole = format!("{PARENT}\n[credential.it]\nsource = '{source}'\n{settings}");
        for (number, line) in whole.lines().enumerate() {
            let (name, text) = line.split_once(" = ").unwrap_or_default();
            let is_value = |key: &&Key| key.name == name && matches!(key.shape, Shape::Value);
            if line.starts_with('[') {
                own += &format!("{line}\n");
            } else if name == "source" {
                keys = keys_of(text.trim_matches('\''));
            } else if has_gateway
                && text.contains("URL")
                && let Some(index) = keys.iter().position(|key| key.name == "headers")
            {
                // Once for each table that names a server.
                keys.remove(index);
                own += "headers.x-gateway = { env = 'GATEWAY' }\n";
            } else if keys.iter().any(is_value) && !UNMARKED.contains(&name) {
                let variable = format!("SECRET_{number}");
                sandbox.set_env(&variable, format!("{}\"&{MARK}", text.trim_matches('\'')));
                own += &format!("{name} = {{ env = '{variable}' }}\n");
                continue;
            }
            team += &format!("{line}\n");
        }
        sandbox.config(own);
        sandbox.set_env("GATEWAY", format!("gateway-{MARK}"));
        let user = json!({
            "type": "authorized_user", "client_id": "id",
            "client_secret": format!("secret-{MARK}"), "refresh_token": format!("login-{MARK}"),
        });
        sandbox.write("google.json", user.to_string());
        let key = Signer::generate().private_key_pem();
        let line_of_key = key.lines().nth(2).expect("a line of PEM").to_owned();
        sandbox.write("app.pem", key);
        Self { sandbox, team, marks: vec![MARK.into(), ISSUED.into(), line_of_key] }
    }

    fn move_to(&mut self, server: &Server) {
        self.sandbox.write("team.toml", self.team.replace("URL", server.url()));
        point_variables_at(&mut self.sandbox, server.url(), &format!("request-{MARK}"));
    }

    /// Runs a command, and looks for the marks.
    fn run(&self, arguments: &str) -> Outcome {
        let outcome =
            self.sandbox.cmd(&format!("freshcred {arguments} -v")).without_terminal().run();
        let mut places = vec![("stderr".to_owned(), outcome.stderr.clone())];
        if !arguments.starts_with("get") {
            places.push(("stdout".to_owned(), outcome.stdout.clone()));
        }
        for path in self.sandbox.all_files() {
            if !INPUTS.iter().any(|name| path.ends_with(name)) {
                let content = fs::read(&path).unwrap_or_default();
                places.push((path.display().to_string(), String::from_utf8_lossy(&content).into()));
            }
        }
        for (place, text) in places {
            let mark = self.marks.iter().find(|mark| text.contains(*mark));
            assert!(mark.is_none(), "`{arguments}` leaves {mark:?} in {place}: {text}");
        }
        outcome
    }
}

fn keys_of(source: &str) -> Vec<&'static Key> {
    let kind = REGISTRY.sources.iter().find(|kind| kind.name() == source).expect("a source");
    kind.keys().iter().copied().flatten().collect()
}

fn whole_request(request: &Request) -> String {
    let values: Vec<_> = request.headers.iter().map(|(_, value)| value.as_str()).collect();
    format!("{} {} {}", request.target, values.join(" "), String::from_utf8_lossy(&request.body))
}

/// A refusal that quotes the whole request, in each issuer's form of an error.
fn refusal(request: &Request) -> Response {
    // The marks come first, so that shortening the message hides none.
    let whole = whole_request(request);
    let mut words: Vec<_> = whole.split(' ').collect();
    words.sort_by_key(|word| !word.contains(MARK) && !word.contains(ISSUED));
    let quoted = words.join(" ");
    let body = json!({
        "errors": [quoted], "error": "invalid_client", "error_description": quoted, "message": quoted,
        "type": "error", "kind": "Status", "code": 400, "status": 400,
    });
    Response::json(400, body)
}

fn live_a_whole_life(source: &str, settings: &str, has_gateway: bool) {
    const GET: &str = "get it --format json --interactive always";
    let refuses = Arc::<AtomicBool>::default();
    let is_refusing = Arc::clone(&refuses);
    let own = Server::http(move |request| {
        if is_refusing.load(SeqCst) { refusal(request) } else { issuer(request, true) }
    });
    let other = Server::http(|request| issuer(request, true));
    let mut person = Person::new(source, settings, has_gateway);
    person.move_to(&own);
    person.run(GET).success();
    person.run(&format!("{GET} --refresh")).success();
    person.run(&format!("{GET} --min-ttl 1h"));
    person.run(&format!("{GET} --scope job")).success();

    person.move_to(&other);
    person.run(GET);
    let leak = other.requests().iter().map(whole_request).find(|text| text.contains(MARK));
    assert_eq!(leak, None, "another server gets a secret");

    person.move_to(&own);
    refuses.store(true, SeqCst);
    for arguments in [&format!("{GET} --refresh"), "revoke it", "status", "doctor", "history"] {
        person.run(arguments);
    }
    refuses.store(false, SeqCst);
    person.run("revoke --all").success();
}

#[test]
fn no_standing_secret_reaches_a_file_a_message_or_another_server() {
    std::thread::scope(|threads| {
        for name in REGISTRY.sources.iter().map(|source| source.name()) {
            let examples = EXAMPLES.iter().chain(&WITHOUT_ISSUER).filter(|(own, _)| *own == name);
            let lives = examples.map(|(_, settings)| {
                let thread = std::thread::Builder::new().name(format!("{name} with {settings:?}"));
                // A gateway's header alone stops a request, so the other secrets need a life without.
                let lives = move || {
                    for has_gateway in [true, false] {
                        live_a_whole_life(name, settings, has_gateway)
                    }
                };
                thread.spawn_scoped(threads, lives).unwrap()
            });
            assert_ne!(lives.count(), 0, "`{name}` needs an entry in EXAMPLES");
        }
    });
}
