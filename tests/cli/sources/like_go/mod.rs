//! Logs in over each TLS and proxy set-up, with the Vault CLI and with a `vault-login`, and compares
//! what happens. nginx does the TLS in front of a double. docs/reference/network.md lists the differences.

mod proxies;
mod tls;

use freshcred_testkit::http::{Proxy, Request, Response, Server};
use freshcred_testkit::lab::{Daemon, Port};
use freshcred_testkit::{Outcome, Sandbox, programs};

use crate::keepalive::file_support::read;
use crate::support::*;

const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const NAMES: &str = "-addext subjectAltName=IP:127.0.0.1,IP:0.0.0.0,DNS:vault.test";

#[derive(Clone, Copy)]
enum Expect {
    BothWork,
    /// With this in freshcred's message.
    BothFail(&'static str),
    /// An intended difference, with this in freshcred's message.
    OnlyVaultWorks(&'static str),
    /// An intended difference.
    OnlyFreshcredWorks,
}

struct Case {
    name: String,
    expect: Expect,
    /// The arguments of `openssl req` for each certificate. All are issued by `ca`.
    ca: String,
    server: String,
    client: Option<String>,
    nginx: &'static str,
    /// A shell script that changes the files before the clients read them.
    prepare: &'static str,
    /// In a value, `{tls}` and `{plain}` are the server's ports, `{http}` and `{socks}` are
    /// the proxies' HOST:PORT, and `{home}` is the folder of the certificates.
    variables: Vec<(&'static str, String)>,
    settings: &'static str,
    /// The status and the base URL with which the first request is redirected.
    redirect: Option<(u16, &'static str)>,
}

fn case(name: impl Into<String>, expect: Expect) -> Case {
    Case {
        name: name.into(),
        expect,
        ca: P256.to_owned(),
        server: format!("{P256} {NAMES}"),
        client: None,
        nginx: "",
        prepare: "",
        variables: Vec::new(),
        settings: "",
        redirect: None,
    }
}

impl Case {
    fn env(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn make_certificates(&self, sandbox: &Sandbox) {
        let issue = |name: &str, arguments: &str| {
            let files = format!("-subj /CN={name} -keyout {name}.key -out {name}.pem");
            let line = format!("openssl req -config /dev/null -new -nodes {files} {arguments}");
            sandbox.cmd(&line).run().success();
        };
        issue("ca", &format!("-x509 -addext basicConstraints=critical,CA:TRUE {}", self.ca));
        for (name, arguments) in [("server", Some(&self.server)), ("client", self.client.as_ref())]
        {
            let Some(arguments) = arguments else { continue };
            issue(name, &format!("-CA ca.pem -CAkey ca.key {arguments}"));
            let text = sandbox.cmd(&format!("openssl x509 -noout -text -in {name}.pem")).run();
            assert_eq!(text.stdout.contains("Version: 1"), arguments.contains("-x509v1"));
        }
    }

    fn start_nginx(&self, sandbox: &Sandbox, port: &Port, vault: &Server) -> Daemon {
        let config = format!(
            "daemon off; master_process off; user root; pid pid; error_log stderr; events {{}}
             http {{
               access_log off; client_body_temp_path .; proxy_temp_path .;
               fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
               server {{
                 listen 127.0.0.1:{port} ssl;
                 ssl_certificate server.pem; ssl_certificate_key server.key;
                 ssl_client_certificate ca.pem; ssl_verify_client optional; {}
                 location / {{
                   proxy_set_header Host $http_host;
                   proxy_set_header X-Tls 'sni=$ssl_server_name client=$ssl_client_s_dn';
                   proxy_pass {};
                 }}
               }}
             }}",
            self.nginx,
            vault.url()
        );
        let file = |name| read(sandbox.path(name));
        let files = [
            ("nginx.conf", &*config),
            ("ca.pem", &file("ca.pem")),
            ("server.pem", &file("server.pem")),
            ("server.key", &file("server.key")),
        ];
        let arguments = ["-p", ".", "-c", "nginx.conf", "-e", "stderr"];
        let mut nginx = Daemon::start("nginx", &files, &arguments);
        nginx.wait_until(|| port.is_open());
        nginx
    }

    /// In a redirect, `{same}` is the port that was asked. Only the leader's path ends in `/leader`.
    fn start_vault(&self, tls: u16) -> Server {
        let (redirect, vault) = (self.redirect, fake_vault(600));
        Server::http(move |request: &Request| match redirect {
            Some((status, base)) if !request.target.ends_with("/leader") => {
                let port = request
                    .header("host")
                    .and_then(|host| host.rsplit(':').next())
                    .expect("a port");
                let base = base.replace("{tls}", &tls.to_string()).replace("{same}", port);
                Response::redirect(status, &format!("{base}{}/leader", request.path()))
            }
            // A proxy is sent the whole URL.
            _ => vault(&Request { target: FAKE_LOGIN.to_owned(), ..request.clone() }),
        })
    }

    fn check(&self) {
        let mut sandbox = configured(format!(
            "[credential.vault]\nsource = 'vault-login'\nmethod = 'approle'
             role_id = 'role-id'\nsecret_id = 'secret-id'\n{}",
            self.settings
        ));
        self.make_certificates(&sandbox);
        let port = Port::claim();
        let vault = self.start_vault(port.number());
        let _nginx = self.start_nginx(&sandbox, &port, &vault);
        sandbox.sh(self.prepare).run().success();
        let (http, socks) = (Proxy::to_port(port.number()), Proxy::socks_to_port(port.number()));

        sandbox.set_env("VAULT_ADDR", format!("https://127.0.0.1:{port}"));
        sandbox.set_env("VAULT_CACERT", sandbox.path("ca.pem"));
        sandbox.set_env("VAULT_MAX_RETRIES", "0");
        if self.client.is_some() {
            sandbox.set_env("VAULT_CLIENT_CERT", sandbox.path("client.pem"));
            sandbox.set_env("VAULT_CLIENT_KEY", sandbox.path("client.key"));
        }
        for (name, value) in &self.variables {
            let value = value
                .replace("{home}", &sandbox.path("").to_string_lossy())
                .replace("{tls}", &port.to_string())
                .replace("{plain}", &vault.port().to_string())
                .replace("{http}", http.url().trim_start_matches("http://"))
                .replace("{socks}", socks.url().trim_start_matches("socks5://"));
            sandbox.set_env(name, value);
        }

        let run = |line: &str| {
            let logs = || [vault.requests(), http.requests(), socks.requests()];
            let before = logs().map(|log| log.len());
            let outcome = sandbox.cmd(line).run();
            let mut seen = logs().map(|log| log.iter().map(summary).collect::<Vec<_>>());
            for (log, old) in seen.iter_mut().zip(before) {
                log.drain(..old);
                // Only freshcred tries again.
                log.dedup();
            }
            (outcome, seen)
        };
        let (theirs, seen_of_theirs) = run("vault write auth/approle/login role_id=r secret_id=s");
        let (ours, seen_of_ours) = run("freshcred get vault");
        self.compare(&theirs, &ours);
        if matches!(self.expect, Expect::BothWork | Expect::BothFail(_)) {
            assert_eq!(seen_of_ours, seen_of_theirs, "{}", self.name);
        }
    }

    fn compare(&self, theirs: &Outcome, ours: &Outcome) {
        let (vault_works, message) = match self.expect {
            Expect::BothWork => (true, None),
            Expect::BothFail(message) => (false, Some(message)),
            Expect::OnlyVaultWorks(message) => (true, Some(message)),
            Expect::OnlyFreshcredWorks => (false, None),
        };
        let report = format!("{}\n{theirs}\n{ours}", self.name);
        assert_eq!(theirs.status.success(), vault_works, "{report}");
        assert_eq!(ours.stdout.starts_with("token-"), message.is_none(), "{report}");
        assert!(ours.stderr.contains(message.unwrap_or_default()), "{report}");
        ours.stderr_lacks("p@ss").stderr_lacks("p%40ss").stderr_lacks("invalid peer");
    }
}

/// What must be the same in the two clients' requests.
fn summary(request: &Request) -> String {
    let headers = ["host", "x-tls", "x-gateway", "proxy-authorization"];
    // An intended difference: the Vault CLI sends the leader the standby's `Host`.
    let headers = if request.target.ends_with("/leader") { &headers[1..] } else { &headers };
    let values: Vec<_> = headers.iter().map(|name| request.header(name)).collect();
    format!("{} {values:?}", request.target)
}

fn check(cases: impl IntoIterator<Item = Case>) {
    if programs::available(&["vault", "nginx", "openssl"]) {
        for case in cases {
            case.check();
        }
    }
}
