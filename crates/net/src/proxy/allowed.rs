//! The servers that a lender's proxy connects its borrower to, beside those that get a credential.

use std::collections::BTreeMap;

use super::{HTTPS_PORT, Target};
use crate::http::{Relay, is_public};

const HTTP_PORT: u16 = 80;

/// If it is empty, it allows nothing.
#[derive(Clone, Default)]
pub struct Allowed {
    /// These are named in full, and may have any address.
    named: BTreeMap<Target, Option<Relay>>,
    /// The hosts below each of these are allowed, if they are public.
    domains: Vec<Target>,
    has_all_public: bool,
}

/// How an allowed server is reached.
pub enum Way {
    Usual,
    /// In the usual way, if its address is public.
    IfPublic,
    /// Through a proxy of its own.
    Own(Relay),
}

impl Allowed {
    /// Adds `HOST` or `*.DOMAIN`, each with a port or else for HTTP and HTTPS, or `*`. Returns false
    /// for any other text.
    #[must_use]
    pub fn add(&mut self, pattern: &str) -> bool {
        if pattern == "*" {
            self.has_all_public = true;
            return true;
        }
        let domain = pattern.strip_prefix("*.");
        for port in [HTTPS_PORT, HTTP_PORT] {
            match (Target::parse(domain.unwrap_or(pattern), port), domain) {
                (Some(target), None) => _ = self.named.insert(target, None),
                (Some(target), Some(_)) if target.address().is_none() => self.domains.push(target),
                _ => return false,
            }
        }
        true
    }

    /// Adds the server of a URL, which is reached by `way` if there is one.
    pub fn add_server_of(&mut self, url: &str, way: Option<Relay>) {
        let server = url::Url::parse(url).ok();
        let target =
            server.and_then(|url| Target::parse(url.host_str()?, url.port_or_known_default()?));
        self.named.extend(target.map(|target| (target, way)));
    }

    /// The servers that are named in full.
    pub fn named(&self) -> impl Iterator<Item = &Target> {
        self.named.keys()
    }

    /// `None` if the server is not allowed.
    pub fn way_to(&self, target: &Target) -> Option<Way> {
        if let Some(way) = self.named.get(target) {
            return Some(way.clone().map_or(Way::Usual, Way::Own));
        }
        let name = target.name();
        let is_below = |domain: &Target| {
            let host = name.strip_suffix(&domain.name());
            domain.port() == target.port() && host.is_some_and(|host| host.ends_with('.'))
        };
        // The person's own proxy resolves names itself, so what can be told from the name is told here.
        let may_be_public = match target.address() {
            Some(address) => is_public(address),
            None => {
                let is_local = |end| name.ends_with(end);
                name.contains('.')
                    && ![".internal", ".local", ".localhost"].into_iter().any(is_local)
            }
        };
        let is_allowed = self.has_all_public || self.domains.iter().any(is_below);
        (may_be_public && is_allowed).then_some(Way::IfPublic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_allowed_only_by_its_own_name_its_domain_or_the_star() {
        let (denied, named, if_public) = (None, Some(false), Some(true));
        for (patterns, servers, verdict) in [
            ("", "a.test localhost 1.2.3.4", denied),
            ("a.test 10.0.0.1:5432", "a.test A.test.:80 10.0.0.1:5432", named),
            ("a.test 10.0.0.1:5432", "a.test:22 b.a.test aa.test a.test.b.test 10.0.0.1", denied),
            ("*.a.test", "b.a.test c.b.a.test:80", if_public),
            ("*.a.test", "a.test ba.test b.a.test:22 b.a.test.c.test", denied),
            ("*", "a.test:22 1.2.3.4 [2600::1]", if_public),
            ("*", "localhost a.localhost 127.0.0.1 [::1] 169.254.169.254 10.0.0.1", denied),
            ("*", "metadata metadata.google.internal printer.local [::ffff:127.0.0.1]", denied),
        ] {
            let mut allowed = Allowed::default();
            assert!(patterns.split_whitespace().all(|pattern| allowed.add(pattern)));
            for server in servers.split(' ') {
                let target = Target::parse(server, HTTPS_PORT).unwrap();
                let way = allowed.way_to(&target).map(|way| matches!(way, Way::IfPublic));
                assert_eq!(way, verdict, "{patterns}: {server}");
            }
        }
    }

    #[test]
    fn a_pattern_with_another_wildcard_or_a_scheme_is_refused() {
        for pattern in
            ["", "**", "a*.test", "*a.test", "*.", "*:443", "*.1.2.3.4", "https://a.test"]
        {
            assert!(!Allowed::default().add(pattern), "{pattern}");
        }
    }
}
