//! git's credential helpers. git itself is asked, since only it knows every file and include.

use std::time::Duration;

use freshcred_core::{Program, Result, os, text};

pub(crate) struct Helper {
    /// The URL of its section. A general helper has none.
    scope: Option<String>,
    /// May be a line of shell with a password in it.
    pub(crate) value: String,
    pub(crate) file: String,
}

/// Every `helper` setting, in the order that git reads them.
pub(crate) struct GitHelpers(Vec<Helper>);

impl GitHelpers {
    /// `options` are git's own.
    pub(crate) fn read(options: &[&str], timeout: Duration) -> Result<Self> {
        let arguments = options.iter().chain(&["config", "--list", "--null", "--show-origin"]);
        let arguments = arguments.map(|word| (*word).to_owned()).collect();
        let program =
            Program { name: "git".into(), arguments, folder: None, vary: Default::default() };
        let listing = os::run_for_bytes(&os::Run {
            program: &program,
            env: &[],
            interactive: false,
            timeout,
        })?;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        let helper = |pair: &[&str]| {
            let (key, value) = pair.get(1)?.split_once('\n')?;
            let scope = key.strip_prefix("credential.")?.strip_suffix("helper")?;
            let scope = if scope.is_empty() { None } else { Some(scope.strip_suffix('.')?) };
            Some(Helper {
                scope: scope.map(|scope| scope.trim_end_matches('/').to_lowercase()),
                value: value.to_owned(),
                file: pair[0].trim_start_matches("file:").to_owned(),
            })
        };
        Ok(Self(fields.chunks(2).filter_map(helper).collect()))
    }

    /// Those for every repository of a host.
    pub(crate) fn of_host(&self, url: &str) -> Vec<&Helper> {
        self.in_force(|scope| is_host(scope, url))
    }

    /// The file with the lines that `setup` writes for a host, even if later ones override them.
    pub(crate) fn home_of(&self, url: &str) -> Option<&str> {
        let is_own = |pair: &&[Helper]| {
            pair.iter().all(|helper| helper.scope.as_deref() == Some(url))
                && pair[0].value.is_empty()
                && super::is_git_helper(&pair[1].value)
        };
        self.0.windows(2).rfind(is_own).map(|pair| pair[1].file.as_str())
    }

    /// One that somebody has chosen for this host, or for some of its repositories.
    pub(crate) fn rival(&self, url: &str) -> Option<&Helper> {
        let below = format!("{url}/");
        let helpers = self.in_force(|scope| is_host(scope, url) || scope.starts_with(&below));
        helpers.into_iter().find(|own| own.scope.is_some() && !super::is_git_helper(&own.value))
    }

    /// Last first. An empty one clears the list.
    fn in_force(&self, applies: impl Fn(&str) -> bool) -> Vec<&Helper> {
        let all = self.0.iter().filter(|helper| helper.scope.as_deref().is_none_or(&applies));
        all.rev().take_while(|helper| !helper.value.is_empty()).collect()
    }
}

fn is_host(scope: &str, url: &str) -> bool {
    scope == url.split_once("://").map_or(url, |(_, host)| host) || text::glob(scope, url)
}
