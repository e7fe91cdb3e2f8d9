//! Proxies, gateways' headers, and redirects.
//!
//! `0.0.0.0` stands for another machine: it reaches this one, but no client takes it for loopback.

use super::Expect::*;
use super::*;

/// Only a proxy can reach this host. Its first label is too long for DNS, so no query is sent.
fn hidden_host() -> String {
    format!("{}.corp.test", "v".repeat(64))
}

fn hidden(name: &str, expect: Expect) -> Case {
    case(name, expect)
        .env("VAULT_ADDR", format!("https://{}:8200", hidden_host()))
        .env("VAULT_TLS_SERVER_NAME", "vault.test")
}

fn remote(name: &str, expect: Expect) -> Case {
    case(name, expect).env("VAULT_ADDR", "https://0.0.0.0:{tls}")
}

#[test]
fn each_kind_of_proxy_is_asked_for_the_same_host() {
    let through = |variable, url| hidden(url, BothWork).env(variable, url);
    check([
        through("HTTPS_PROXY", "http://me:p%40ss@{http}"),
        through("https_proxy", "{http}").env("HTTPS_PROXY", ""),
        through("HTTPS_PROXY", "socks5://{socks}"),
        through("HTTPS_PROXY", "socks5h://me:p%40ss@{socks}"),
        through("VAULT_PROXY_ADDR", "http://{http}").env("NO_PROXY", "*"),
        through("VAULT_HTTP_PROXY", "socks5://{socks}"),
        Case {
            settings: "allow_http = true",
            ..through("HTTP_PROXY", "me:p%40ss@127.0.0.1:{plain}")
        }
        .env("VAULT_ADDR", format!("http://{}", hidden_host())),
        hidden("Go ignores ALL_PROXY", OnlyFreshcredWorks).env("ALL_PROXY", "http://{http}"),
    ]);
}

#[test]
fn no_proxy_covers_the_same_names() {
    let direct = BothFail(".corp.test:8200: ");
    let with = |list: &str, expect| {
        hidden(list, expect).env("HTTPS_PROXY", "{http}").env("NO_PROXY", list)
    };
    check([
        with("*.corp.test", direct),
        with("a.test, CORP.test", direct),
        with("corp.test:8200", direct),
        with("", direct).env("no_proxy", ".corp.test"),
        with("corp.test:443", BothWork),
        with("orp.test", BothWork).env("no_proxy", "*"),
        with(&format!(".{}", hidden_host()), BothWork),
    ]);
}

#[test]
fn no_proxy_covers_the_same_addresses() {
    let with = |list| remote(list, BothWork).env("HTTPS_PROXY", "{http}").env("NO_PROXY", list);
    check(["*", "0.0.0.0:{tls}", "0.0.0.0:1", "0.0.0.0/8"].map(with));
    check([
        case("loopback", BothWork).env("HTTPS_PROXY", "{http}"),
        case("loopback, by Vault's own variable", BothWork)
            .env("VAULT_PROXY_ADDR", "http://{http}"),
        remote("HTTP_PROXY is not for https", BothWork).env("HTTP_PROXY", "{http}"),
    ]);
}

#[test]
fn a_gateways_headers_are_taken_from_the_same_variable() {
    let with = |json, expect| case(json, expect).env("VAULT_HEADERS", json);
    check([
        with(r#"{"X-Gateway": "open"}"#, BothWork),
        with(r#"{"X-Vault-Token": "p@ss"}"#, BothFail("may not set")),
        with("X-Gateway: p@ss", BothFail("VAULT_HEADERS is not a JSON object")),
    ]);
}

#[test]
fn a_standby_may_redirect_but_never_from_https_to_http() {
    let redirect = |status, to, expect| Case { redirect: Some((status, to)), ..case(to, expect) };
    let from_http = |case: Case| case.env("VAULT_ADDR", "http://127.0.0.1:{plain}");
    let allowing = |case| Case { settings: "allow_http = true", ..case };
    let refused = "does not follow that with a credential";
    check([
        redirect(307, "https://0.0.0.0:{tls}", BothWork),
        from_http(redirect(307, "https://127.0.0.1:{tls}", BothWork)),
        allowing(from_http(redirect(307, "http://0.0.0.0:{same}", BothWork))),
        allowing(redirect(307, "http://127.0.0.1:{tls}", BothFail(refused))),
        from_http(redirect(307, "http://0.0.0.0:{same}", OnlyVaultWorks("allow_http"))),
        redirect(302, "https://0.0.0.0:{tls}", OnlyVaultWorks(refused)),
    ]);
}
