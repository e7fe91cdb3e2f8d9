//! A home with everything that can grow, for the `scale` part.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use freshcred_testkit::Sandbox;
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::rancher::{Rancher, Token};
use serde_json::json;

use crate::hit::crowd;

pub(crate) struct Sizes {
    /// Leases with a cluster, each in a table of its own.
    pub(crate) credentials: usize,
    /// The same, from one `for_each`.
    pub(crate) members: usize,
    /// AWS roles. Each has a credential, and a second profile that uses that credential.
    pub(crate) profiles: usize,
    /// Contexts with other exec plugins.
    pub(crate) contexts: usize,
    pub(crate) variables: usize,
    pub(crate) scopes: usize,
    /// Lines of the history.
    pub(crate) events: usize,
    /// Cache entries that the config does not have.
    pub(crate) entries: usize,
    pub(crate) file_sets: usize,
    /// Hosts for each of git, docker and Terraform.
    pub(crate) hosts: usize,
    pub(crate) rancher_tokens: usize,
}

impl Sizes {
    pub(crate) const SMALL: Self = Self {
        credentials: 2,
        members: 2,
        profiles: 2,
        contexts: 2,
        variables: 2,
        scopes: 2,
        events: 2,
        entries: 2,
        file_sets: 2,
        hosts: 2,
        rancher_tokens: 2,
    };
}

pub(crate) struct Home {
    pub(crate) sandbox: Sandbox,
    _servers: (Server, Rancher, Server),
}

impl Home {
    pub(crate) fn new(programs: &Path, sizes: &Sizes) -> Self {
        let (mut sandbox, vault, rancher) = (Sandbox::new(programs), vault(), Rancher::start());
        let proxy = sandbox.refuse_other_hosts();
        let bubblewrap = sandbox.program("bwrap");
        std::os::unix::fs::symlink(bubblewrap, sandbox.root().join("bin/bwrap")).expect("a link");
        for number in 0..sizes.rancher_tokens {
            let token = Token::named(&format!("idle-{number}"));
            rancher.add(Token { kind: "kubeconfig", created: 1_000_000_000, ..token });
        }
        let config = config(sizes, &vault, &rancher);
        sandbox.set_env("CONFIG", sandbox.config(&config));
        sandbox.write("moved.toml", config.replace("namespace = 'old'", "namespace = 'new'"));
        sandbox.write("emptied.toml", config.replace("kube = ", "# kube = "));
        sandbox.write("typo.toml", config.replace("vault = 'vault", "vault = 'valt{i}"));
        sandbox.write(".aws/config", profiles(sizes.profiles));
        sandbox.write(".kube/config", kubeconfig(sizes.contexts));

        sandbox.cmd("freshcred get c0").run().success();
        crowd(&sandbox, sizes.entries);
        let history = sandbox.path(".cache/freshcred/v1/@history");
        let events = fs::read_to_string(&history).expect("a history");
        let event = events.lines().last().expect("an event");
        fs::write(history, format!("{event}\n").repeat(sizes.events)).expect("a history");
        for number in 0..sizes.scopes {
            sandbox.cmd(&format!("freshcred get c0 --scope s{number}")).run().success();
        }
        sandbox.set_env("VAULT_ADDR", vault.url());
        Self { sandbox, _servers: (vault, rancher, proxy) }
    }
}

/// `template` once for each number below `count`, which takes the place of `#`.
fn each(count: usize, template: &str) -> String {
    (0..count).map(|number| template.replace('#', &number.to_string()) + "\n").collect()
}

fn config(sizes: &Sizes, vault: &Server, rancher: &Rancher) -> String {
    let lease = "source = 'vault-secret'\nvault = 'vault'\npath = 'db/creds/app'
                 kube = { server = 'https://127.0.0.1:1/#', namespace = 'old' }";
    let login = "'h#.test' = { username = 'u', password.credential = 'c0' }";
    let (vault, address) = (vault.url(), rancher.server.url());
    let (token, members) = (rancher.add(Token::named("own")), Vec::from_iter(0..sizes.members));
    [
        format!(
            "helpers.vault = ['vault']
             [credential.vault]\nsource = 'vault-login'\naddress = '{vault}'\nmethod = 'approle'
             role_id = 'role'\nsecret_id = 'secret'
             [credential.rancher]\nsource = 'rancher'\naddress = '{address}'\ntoken = '{token}'
             [credential.'m{{i}}']\nfor_each.i = {members:?}\n"
        ),
        lease.replace('#', "{i}") + "\n",
        each(sizes.credentials, &format!("[credential.c#]\n{lease}")),
        each(sizes.profiles, "[credential.aws#]\nsource = 'aws'\nprofile = 'p#'"),
        each(sizes.file_sets, "[files.f#]\ndir = '~/f#'\ncontent.token.credential = 'c0'"),
        "[env.all]\n".to_owned(),
        each(sizes.credentials, "C#.credential = 'c#'"),
        each(sizes.members, "M#.credential = 'm#'"),
        each(sizes.variables, "V#.template = '#-${c0.token}'"),
        "[env.proxied.refreshing.hosts]\n".to_owned() + &each(sizes.hosts, login),
        "[helpers.git]\n".to_owned() + &each(sizes.hosts, login),
        "[helpers.docker]\n".to_owned() + &each(sizes.hosts, login),
        "[helpers.terraform]\n".to_owned() + &each(sizes.hosts, "'h#.test' = 'c0'"),
    ]
    .concat()
}

fn profiles(count: usize) -> String {
    let pair = "[profile p#]\nrole_arn = arn:aws:iam::123456789012:role/r#\nsource_profile = base\n\
                region = eu-west-1\n[profile q#]\ncredential_process = freshcred get aws# --format aws";
    "[profile base]\naws_access_key_id = a\naws_secret_access_key = b\n".to_owned()
        + &each(count, pair)
}

/// `init` makes credentials of half of the users, and wraps the others.
fn kubeconfig(count: usize) -> String {
    let exec = "apiVersion: client.authentication.k8s.io/v1beta1, command: aws";
    let args = "eks, get-token, --region, eu-west-1, --cluster-name, k#";
    let user = |name: &str, more: &str| {
        each(
            count / 2,
            &format!("- name: {name}#\n  user:\n    exec: {{{exec}, args: [{args}{more}]}}"),
        )
    };
    let context = |name: &str| {
        each(count / 2, &format!("- name: {name}#\n  context:\n    cluster: k#\n    user: {name}#"))
    };
    [
        "apiVersion: v1\nkind: Config\ncurrent-context: a0\nclusters:\n".to_owned(),
        each(count / 2, "- name: k#\n  cluster:\n    server: https://127.0.0.1:1/k#"),
        "contexts:\n".to_owned() + &context("a") + &context("b"),
        "users:\n".to_owned() + &user("a", ", --profile, p0") + &user("b", ""),
    ]
    .concat()
}

/// A Vault that makes a token or a lease at every request for one, and agrees to all others.
fn vault() -> Server {
    let count = AtomicUsize::new(0);
    Server::http(move |request: &Request| {
        let id = format!("id-{}", count.fetch_add(1, Ordering::Relaxed));
        let reply = match request.path() {
            "/v1/auth/approle/login" => json!({ "auth": {
                "client_token": format!("token-{id}"), "accessor": id, "lease_duration": 86_400,
                "renewable": false, "token_type": "service", "num_uses": 0,
            } }),
            "/v1/db/creds/app" => json!({
                "lease_id": format!("db/creds/app/{id}"), "lease_duration": 3600,
                "renewable": false, "data": { "token": format!("secret-{id}") },
            }),
            path if path.contains("revoke") => return Response::empty(204),
            _ => json!({ "data": { "ttl": 3600, "renewable": false, "num_uses": 0 } }),
        };
        Response::json(200, reply)
    })
}
