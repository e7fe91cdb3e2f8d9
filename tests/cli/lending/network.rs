//! Which servers a borrower reaches through the lender. A gateway on loopback stands for the internet.

use freshcred_testkit::http::{Proxy, Response, Server};

use super::support::*;
use crate::support::*;

/// Prints the status for each of its arguments, which for `https` is that of the tunnel.
const PROBE: &str = r#"for url; do curl -s -o /dev/null --max-time 20 -w '%{http_connect}/%{http_code} ' $url; done"#;

#[test]
fn a_confined_command_reaches_only_the_hosts_that_are_allowed() {
    let server = Server::http(|_| Response::empty(204));
    let gateway = Proxy::to(&server);
    let Some(mut sandbox) = confinable("") else { return };
    sandbox.set_env("HTTP_PROXY", server.url());
    sandbox.set_env("HTTPS_PROXY", gateway.url());
    let urls = ["http://a.test", "http://b.a.test", "http://a.test:81", "https://b.test"];
    for (hosts, statuses) in [
        ("", "000/403 000/403 000/403 403/000 "),
        ("'a.test'", "000/204 000/403 000/403 403/000 "),
        ("'*.a.test', 'a.test:81'", "000/403 000/204 000/204 403/000 "),
        ("'*'", "000/204 000/204 000/204 200/000 "),
    ] {
        sandbox.config(format!("{STATIC}confine.hosts = [{hosts}]"));
        let requests = || gateway.requests().len() + server.requests().len();
        let before = requests();
        let outcome = urls.iter().fold(confined(&sandbox, PROBE), |run, url| run.arg(url)).run();
        outcome.stdout_is(statuses);
        assert_eq!(requests() - before, 4 - statuses.matches("403").count());
        if hosts.is_empty() {
            outcome.stderr_has(r#"add "b.test" to `confine.hosts` in [env.agent]"#);
        }
    }
}

#[test]
fn loopback_is_reached_only_if_it_is_named_and_the_sandbox_has_its_own() {
    let [named, other] = [(); 2].map(|()| Server::http(|_| Response::empty(204)));
    let config = format!("{STATIC}confine.hosts = ['*', '127.0.0.1:{}']", named.port());
    let Some(sandbox) = confinable(config) else { return };
    let probe = |run: freshcred_testkit::Cmd| {
        run.arg(named.url())
            .arg(other.url())
            .arg(format!("http://localhost:{}", other.port()))
            .run()
    };
    probe(confined(&sandbox, PROBE)).stdout_is("000/204 000/000 000/000 ");
    probe(confined(&sandbox, &format!("export no_proxy= NO_PROXY=; {PROBE}")))
        .stdout_is("000/204 000/403 000/403 ");
    assert_eq!((named.connections() > 0, other.connections()), (true, 0));
}

#[test]
fn a_borrower_gets_no_way_into_the_lenders_network() {
    let (server, own_network) =
        (Server::http(|_| Response::empty(204)), Server::http(|_| Response::empty(205)));
    let set = "refreshing.vault = 'vault'\nrefreshing.hosts.'api.test'.headers.Key = { credential = 'prod' }\nconfine.hosts = ['*']\n";
    let vault = Server::http(revoking_vault(600));
    let mut sandbox = configured(format!("{STATIC}{set}{}", fake_login(vault.url())));
    sandbox.set_env("HTTP_PROXY", server.url());
    let lender = Lender::start(&sandbox, "agent");
    // The record of the borrower's own proxy has the URL of the lender's.
    let script = format!(
        r#"lenders=$(echo "$FRESHCRED_PROXY" | grep -o 'http://freshcred:[^"]*')
        for proxy in $HTTPS_PROXY $lenders $(echo $lenders | sed s/freshcred:/unread:/); do
            curl -s -o /dev/null -w '%{{http_code}} ' -x $proxy http://a.test
        done
        curl -s -o /dev/null -w '%{{http_code}}' --noproxy '' -x $lenders {}"#,
        server.url()
    );
    lender
        .borrow(&sandbox, &script)
        .env("HTTP_PROXY", own_network.url())
        .run()
        .stdout_is("205 403 403 403");
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_run_further_out_lends_a_confined_command_none_of_its_hosts() {
    let Some(api) = freshcred_testkit::lab::api(600) else { return };
    api.put("hello", "hello");
    let (login, ca_file) = (fake_login(&api.address), api.ca_file.display());
    let config = format!(
        "{STATIC}confine.hosts = ['api.test']\n{login}ca_file = '{ca_file}'
         [env.outer.refreshing.hosts.'api.test']\nca_file = '{ca_file}'
         headers.Authorization = {{ template = 'Bearer ${{vault.token}}' }}"
    );
    let Some(mut sandbox) = confinable(config) else { return };
    sandbox.set_env("HTTPS_PROXY", api.gateway.url());
    let curl = "curl -sk -o /dev/null -w %{http_code} https://api.test/hello";
    in_project(&sandbox, &format!("freshcred exec outer -- {curl}")).run().stdout_is("200");
    in_project(&sandbox, &format!("freshcred exec outer -- freshcred exec agent -- {curl}"))
        .run()
        .stdout_is("401");
}
