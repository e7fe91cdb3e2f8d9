//! A person at a browser, who fills in the forms of the lab's OpenID provider.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use reqwest::blocking;
use url::Url;

use crate::http::{Client, with_form};
use crate::{Sandbox, poll};

pub struct Browser {
    tabs: PathBuf,
    client: blocking::Client,
}

impl Browser {
    /// Becomes the sandbox's `BROWSER`. It only notes each URL, so the test decides what follows.
    pub fn install(sandbox: &mut Sandbox, ca_pem: &str) -> Self {
        let script = sandbox.script("browser", r#"printf '%s\n' "$1" >>"$HOME/tabs""#);
        sandbox.set_env("BROWSER", script.path);
        let client = Client::builder(ca_pem).build().expect("an HTTP client");
        Self { tabs: sandbox.path("tabs"), client }
    }

    /// How many URLs have been opened.
    pub fn tabs(&self) -> usize {
        self.opened().len()
    }

    /// Waits for a tab. The first is number 1.
    #[track_caller]
    pub fn tab(&self, number: usize) -> Url {
        poll(&format!("tab {number} opens"), || self.opened().get(number - 1).cloned())
    }

    /// The status and body of one page.
    #[track_caller]
    pub fn visit(&self, url: &str) -> (u16, String) {
        let reply = self.client.get(url).send().expect("a page");
        (reply.status().as_u16(), reply.text().expect("a page"))
    }

    /// Starts with no cookies, agrees to everything, and returns the last page.
    #[track_caller]
    pub fn log_in(&self, start: &Url, user: &str) -> String {
        let (mut call, mut cookies) = (self.client.get(start.clone()), BTreeMap::new());
        for _ in 0..20 {
            let jar: Vec<_> =
                cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let reply = call.header("cookie", jar.join("; ")).send().expect("a page");
            cookies.extend(reply.headers().get_all("set-cookie").iter().filter_map(|cookie| {
                let (name, value) = cookie.to_str().ok()?.split(';').next()?.split_once('=')?;
                Some((name.to_owned(), value.to_owned()))
            }));
            let here = reply.url().clone();
            let resolve = |target: &str| here.join(target).expect("a URL");
            if let Some(location) = reply.headers().get("location") {
                call = self.client.get(resolve(location.to_str().expect("text")));
                continue;
            }
            let page = reply.text().expect("a page");
            let Some(form) = between(&page, "<form", "</form>") else { return page };
            let fields = form.split("<input").skip(1).filter_map(|input| {
                Some((
                    between(input, "name=\"", "\"")?,
                    between(input, "value=\"", "\"").unwrap_or(user),
                ))
            });
            let action = resolve(between(form, "action=\"", "\"").expect("an action"));
            call = with_form(self.client.post(action), &fields.collect::<Vec<_>>());
        }
        panic!("the login at {start} goes round in circles");
    }

    fn opened(&self) -> Vec<Url> {
        let text = fs::read_to_string(&self.tabs).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| line.parse().expect("a URL")).collect()
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
