//! The `kubernetes` source, against a real API server.

use std::fs;

use freshcred_testkit::http::Client;
use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::{eventually, jwt, poll, unix_now};
use serde_json::{Value, json};

use crate::support::*;

const BOUND: &str = "bind_to_secret = true\n";

/// One test's own, with a service account `app`.
struct Namespace {
    cluster: &'static Cluster,
    name: &'static str,
}

impl Namespace {
    fn create(name: &'static str) -> Option<Self> {
        let (_, cluster) = lab::cluster()?;
        cluster.create("/api/v1/namespaces", json!({ "metadata": { "name": name } }));
        let namespace = Self { cluster, name };
        cluster
            .create(&namespace.path("serviceaccounts"), json!({ "metadata": { "name": "app" } }));
        Some(namespace)
    }

    fn path(&self, below: &str) -> String {
        format!("/api/v1/namespaces/{}/{below}", self.name)
    }

    /// A credential named `app`, open for more settings. `token` is a TOML value.
    fn config_with(&self, token: &str) -> String {
        format!(
            "[credential.app]
             source = 'kubernetes'
             server = '{}'
             ca_file = '{}'
             token = {token}
             namespace = '{}'
             service_account = 'app'\n",
            self.cluster.address,
            self.cluster.ca_file.display(),
            self.name,
        )
    }

    fn config(&self) -> String {
        self.config_with(&format!("'{}'", self.cluster.admin_token))
    }

    fn send(&self, token: &str, method: &str, below: &str) -> freshcred_testkit::http::Reply {
        let ca = fs::read_to_string(&self.cluster.ca_file).expect("the CA");
        let bearer = [("Authorization", &*format!("Bearer {token}"))];
        let client = Client::new(&self.cluster.address, &ca);
        client.send(method, &self.path(below), &bearer, &Value::Null).expect("a reply")
    }

    /// The account has no rights, so a good token gets 403.
    fn knows(&self, token: &str) -> bool {
        self.send(token, "GET", "pods").status == 403
    }

    fn secrets(&self) -> Vec<String> {
        let list = self.send(&self.cluster.admin_token, "GET", "secrets").success("a list");
        let items = list["items"].as_array().into_iter().flatten();
        items.map(|secret| text(&secret["metadata"]["name"]).to_owned()).collect()
    }
}

#[test]
fn a_token_comes_with_its_server_and_cannot_be_revoked_unless_bound() {
    let Some(namespace) = Namespace::create("unbound") else { return };
    let sandbox = configured(namespace.config() + "ttl = '20m'");
    let served = sandbox.cmd("freshcred get app --format json").run().json();
    assert_eq!(served["fields"]["server"], namespace.cluster.address);
    assert_about(timestamp(&served["expires_at"]), unix_now() + 1200);
    assert!(namespace.knows(text(&served["fields"]["token"])));
    assert_eq!(served["fields"]["token"], sandbox.get("app"));
    sandbox.cmd("freshcred revoke app").run().success().stderr_has("cannot be revoked");
}

#[test]
fn revoke_ends_every_bound_token_with_no_config() {
    let Some(namespace) = Namespace::create("bound") else { return };
    let sandbox = configured(namespace.config() + BOUND);
    let tokens = [sandbox.get("app"), sandbox.get("app --refresh")];
    assert!(tokens.iter().all(|token| namespace.knows(token)));
    sandbox.config("");
    sandbox.cmd("freshcred revoke --all").run().success().silent();
    assert!(namespace.secrets().is_empty());
    eventually("both are turned away", || !tokens.iter().any(|token| namespace.knows(token)));
}

#[test]
fn a_commands_token_is_not_stored_and_still_revokes() {
    let Some(namespace) = Namespace::create("from-command") else { return };
    let admin = &namespace.cluster.admin_token;
    let sandbox =
        configured(namespace.config_with(&format!("{{ command = ['echo', '{admin}'] }}")) + BOUND);
    let search = |text: &str| sandbox.sh(r#"grep -rqF "$1" .cache"#).arg(text).run();
    search(&sandbox.get("app")).code(0);
    search(admin).code(1);
    sandbox.cmd("freshcred revoke app").run().success();
    assert!(namespace.secrets().is_empty());
}

#[test]
fn a_mint_clears_only_the_secrets_of_expired_tokens() {
    let Some(namespace) = Namespace::create("clearing") else { return };
    let ours = json!({ "freshcred/token-anchor": "true" });
    for (name, labels, keep_for) in
        [("expired", &ours, "0s"), ("live", &ours, "3900s"), ("other", &json!({}), "0s")]
    {
        let metadata = json!({ "name": name, "labels": labels, "annotations": { "freshcred/keep-for": keep_for } });
        namespace.cluster.create(&namespace.path("secrets"), json!({ "metadata": metadata }));
    }
    let token = configured(namespace.config() + BOUND).get("app");
    let claims = jwt::claims(&token);
    assert_eq!(
        namespace.secrets(),
        [text(&claims["kubernetes.io"]["secret"]["name"]), "live", "other"]
    );
}

#[test]
fn a_failed_request_names_the_cause_and_leaves_no_secret() {
    let Some(namespace) = Namespace::create("failing") else { return };
    let fails = |config: String| configured(config).cmd("freshcred get app").run();
    let missing = namespace.config().replace("= 'app'", "= 'nobody'") + BOUND;
    fails(missing).code(REFUSED).stderr_has("check `namespace` and `service_account`");
    assert!(namespace.secrets().is_empty());
    let reader = format!("'{}'", namespace.cluster.account_token("lab"));
    fails(namespace.config_with(&reader)).code(REFUSED).stderr_has("create serviceaccounts/token");
    fails(namespace.config() + "ttl = '5m'").code(CONFIG).stderr_has("at least 10m");
}

#[test]
fn a_401_replaces_a_token_for_the_cluster_but_not_one_for_another_audience() {
    let Some(namespace) = Namespace::create("healing") else { return };
    let for_audience = |audience: &str| {
        configured(
            namespace.config() + BOUND + &format!("check_every = '0s'\naudiences = [{audience}]"),
        )
    };
    let other = for_audience("'vault'");
    let kept = other.get("app");
    assert_eq!(jwt::claims(&kept)["aud"], json!(["vault"]));

    let own = [for_audience(""), for_audience(&format!("'{}'", namespace.cluster.address))];
    let dead = own.each_ref().map(|sandbox| sandbox.get("app"));
    // A young token's 401 proves nothing.
    own.iter().chain([&other]).for_each(age);
    namespace.send(&namespace.cluster.admin_token, "DELETE", "secrets").success("a deletion");
    for (sandbox, dead) in own.iter().zip(dead) {
        let new = poll("it is replaced", || Some(sandbox.get("app")).filter(|new| *new != dead));
        assert!(namespace.knows(&new));
    }
    assert_eq!(other.get("app"), kept);
}
