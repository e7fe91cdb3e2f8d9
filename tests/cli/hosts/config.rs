//! A host's table: its mistakes, and `doctor`.

use freshcred_testkit::Ca;
use freshcred_testkit::http::{Response, Server, Tls};

use crate::support::*;

const TOKEN: &str = "[credential.t]\nsource = 'static'\ntoken = 'a-long-token'\n";
const LOGIN: &str = "username = 'u'\npassword = { credential = 't' }";

#[test]
fn each_mistake_is_explained_before_the_command_starts() {
    for (host, settings, cause, hint) in [
        ("'https://a.test'", LOGIN, "is not a host", "with no scheme, path or wildcard"),
        ("'*.a.test'", LOGIN, "is not a host", "HOST or HOST:PORT"),
        ("api.test", LOGIN, "unknown key `test`", "with the host in quotes"),
        ("api.a.test", "headers.A = 'b'", "unknown key `a`", "with the host in quotes"),
        ("'a.test'", "", "has no credential", "give it `headers`"),
        ("'a.test'", "header.A = { env = 'B' }", "unknown key `header`", "did you mean `headers`?"),
        ("'a.test'", "password = 'p'", "`username` is missing", "add `username"),
        ("'a.test'", "headers.Host = 'b.test'", "sets the header host itself", "remove it"),
        ("'a.test'", "headers = { a = '1', A = '2' }", "the header a is set twice", "keep one"),
        (
            "'a.test'",
            "username = 'u'\npassword = 'p'\nheaders.Authorization = 'a'",
            "set twice",
            "keep one",
        ),
        ("'a.test'", "headers.A = 'b'\nallow_http = true", "unknown key `allow_http`", ""),
        ("'a.test'", "headers.A = 'b'\npaths = 'acme/*'", "does not begin with `/`", "\"/acme/*\""),
        ("'a.test'", "headers.A = 'b'\npaths = '/a?b=c'", "has a query", "\"/acme/*\""),
        (
            "'a.test'",
            "headers.A = \"b\\nC: d\"",
            "a.test: the value for the header a has a line",
            "check",
        ),
        ("'a.test'", "username = 'u:v'\npassword = 'p'", "has a colon", "check the input"),
        ("'a.test'", "headers.A = { env = 'UNSET' }", "UNSET is not set", ""),
        (
            "'a.test'",
            "headers.A = 'b'\nca_file = 'none.pem'",
            "none.pem does not exist",
            "`ca_file`",
        ),
        (
            "'a.test'",
            "headers.A = 'b'\nproxy = 'ftp://p'",
            "the proxy is not a valid URL",
            "http://HOST:PORT",
        ),
        (
            "'a.test']\nheaders.A = 'b'\n[env.run.refreshing.hosts.'A.test:443'",
            LOGIN,
            "two tables",
            "remove",
        ),
    ] {
        let sandbox = configured(format!("{TOKEN}[env.run.refreshing.hosts.{host}]\n{settings}"));
        let outcome = sandbox.cmd("freshcred exec run -- freshcred --version").run();
        outcome.code(125).stdout_is("").stderr_has(cause).stderr_has(hint);
    }
}

#[test]
fn env_refuses_the_set_and_exec_refuses_more_hosts_than_its_limit() {
    let hosts = |count| {
        let table = |index| format!("[env.run.refreshing.hosts.'h{index}.test']\n{LOGIN}\n");
        configured(TOKEN.to_owned() + &(0..count).map(table).collect::<String>())
    };
    hosts(1).cmd("freshcred env run").run().code(CONFIG).stderr_has("`refreshing` needs a process");
    let exec = "freshcred exec run -- freshcred --version";
    hosts(400).cmd(exec).run().success();
    hosts(401).cmd(exec).run().code(125).stderr_has("401 hosts, and the limit is 400");
}

#[test]
fn doctor_checks_each_table_and_sends_no_credential() {
    let ca = Ca::generate();
    let server = Server::https(Tls::new(&ca), |_| Response::empty(401));
    let host = format!("127.0.0.1:{}", server.port());
    let sandbox = configured(format!(
        "{TOKEN}[env.good.refreshing.hosts.'{host}']\n{LOGIN}\nca_file = '~/ca.pem'
         [env.leaky]
         TOKEN = {{ credential = 't' }}
         [env.leaky.refreshing.hosts.'{host}']\n{LOGIN}\npaths = []
         [env.lacking.refreshing.hosts.'{host}']
         headers.A = {{ env = 'UNSET' }}"
    ));
    sandbox.write("ca.pem", ca.pem());
    sandbox.write(".npmrc", "https-proxy=http://me:password@proxy.test\n");
    let doctor = sandbox.cmd("freshcred doctor").run();
    for finding in [
        "ok       hosts: each host of [env.good] is valid".to_owned(),
        format!("warning  hosts: TOKEN gives the command the credential for {host} in [env.leaky]"),
        format!("`paths` is empty, so no request gets the credential for {host} in [env.leaky]"),
        format!("{host} in [env.lacking]: the variable UNSET is not set"),
        ".npmrc sets `https-proxy`, which keeps its client from the run's proxy".to_owned(),
    ] {
        doctor.success().stdout_has(&finding).stdout_lacks("password");
    }
    assert_eq!(server.connections(), 0);

    let online = sandbox.cmd("freshcred doctor --online").run();
    online.code(1).stdout_has(&format!("ok       online: https://{host} answers"));
    online.stdout_has(&format!("problem  online: cannot reach https://{host}"));
    let [request] = &server.requests()[..] else { panic!("one request") };
    assert_eq!(request.header("authorization"), None);
}
