//! Reads `NO_PROXY` as Go does.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// True if an entry of the comma-separated list names this server. Malformed entries name none.
pub(super) fn covers(list: &str, server: &Url) -> bool {
    list.split(',').any(|entry| matches(entry.trim(), server))
}

fn matches(entry: &str, server: &Url) -> bool {
    if entry == "*" {
        return true;
    }
    let (host, port) = split_port(entry);
    if !port.is_empty() && port.parse().ok() != server.port_or_known_default() {
        return false;
    }
    match server.host() {
        Some(Host::Domain(name)) => matches_name(host, name),
        Some(Host::Ipv4(address)) => matches_address(host, address.into()),
        Some(Host::Ipv6(address)) => matches_address(host, address.to_canonical()),
        None => false,
    }
}

/// The port is empty if the entry has none. An IPv6 address needs brackets to have one.
fn split_port(entry: &str) -> (&str, &str) {
    match entry.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host.trim_matches(['[', ']']), port)
        }
        _ => (entry, ""),
    }
}

/// `a.test` covers itself and its subdomains. `.a.test` and `*.a.test` cover only the subdomains.
fn matches_name(pattern: &str, name: &str) -> bool {
    let parent = pattern.strip_prefix("*.").or(pattern.strip_prefix('.'));
    // Parsing gives it the URL's spelling: lower case, and Punycode.
    let Ok(Host::Domain(domain)) = Host::parse(parent.unwrap_or(pattern)) else { return false };
    name.ends_with(&format!(".{domain}")) || (parent.is_none() && name == domain)
}

fn matches_address(pattern: &str, address: IpAddr) -> bool {
    match pattern.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) => pattern.parse::<IpAddr>().is_ok_and(|own| own.to_canonical() == address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_entry_covers_what_it_does_in_go() {
        for (list, covered, other) in [
            ("corp.test", "corp.test", "mycorp.test"),
            ("x.test, CORP.test ,", "a.b.corp.test:8200", "corp.test.org"),
            (".corp.test", "v.corp.test", "corp.test"),
            ("*.corp.test", "v.corp.test", "corp.test"),
            ("*corp.test,v.test", "v.test", "mycorp.test"),
            ("v.test:8200", "v.test:8200", "v.test"),
            ("*.test:443", "v.test", "v.test:8200"),
            ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
            ("192.0.2.1", "192.0.2.1:8200", "192.0.2.11"),
            ("192.0.2.1:8200", "192.0.2.1:8200", "192.0.2.1"),
            ("192.0.2.9/25", "192.0.2.1", "192.0.2.129"),
            ("2001:db8::1", "[2001:db8:0::1]:8200", "[2001:db8::2]"),
            ("[2001:db8::1]:8200", "[2001:db8::1]:8200", "[2001:db8::1]"),
            ("2001:db8::/64", "[2001:db8::1]", "[2001:db8:1::1]"),
            (",:443,.,v.test", "v.test", "w.test"),
        ] {
            let url = |host| Url::parse(&format!("https://{host}")).unwrap();
            assert!(covers(list, &url(covered)), "{list} {covered}");
            assert!(!covers(list, &url(other)), "{list} {other}");
            assert!(covers("a,*", &url(other)), "{other}");
        }
    }
}
