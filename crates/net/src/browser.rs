//! Sends a person to a web page.

use std::io::Write as _;
use std::path::Path;
use std::process::Command;

use freshcred_core::{Environment, debug, log, os, text};
use url::Url;

/// True if a browser can be started here.
pub fn is_available(env: &dyn Environment) -> bool {
    command(env, "").is_some()
}

/// Opens `url` in a browser. It is printed too, since nothing tells whether a window appeared.
pub(crate) fn open(env: &dyn Environment, invitation: &str, url: &Url) {
    let line = text::printable(&format!("{invitation} {url}"));
    // Callers often hide a plugin's stderr, or show it only once it has ended.
    let shown =
        os::terminal().map(|(_, mut screen)| writeln!(screen, "{}: {line}", log::program()));
    if !matches!(shown, Some(Ok(()))) {
        log::say(line);
    }
    if let Some(Err(error)) = command(env, url.as_str()).map(os::launch) {
        debug!("cannot start the browser: {error}");
    }
}

/// `BROWSER` is a list like `PATH`, of which the first that exists is used.
fn command(env: &dyn Environment, url: &str) -> Option<Command> {
    let Some(choices) = env.path("BROWSER") else {
        return Some(with_url(&os::url_opener()?, os::URL_OPENER_ARGUMENTS, url));
    };
    std::env::split_paths(&choices).find_map(|choice| {
        // A path with spaces in it comes before a program with arguments.
        if let Some(program) = os::find_program(&choice) {
            return Some(with_url(&program, &[], url));
        }
        let words: Vec<_> = choice.to_str()?.split_whitespace().collect();
        let (name, arguments) = words.split_first()?;
        Some(with_url(&os::find_program(Path::new(name))?, arguments, url))
    })
}

/// No shell is involved, so nothing in the URL can be run.
fn with_url(program: &Path, arguments: &[&str], url: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|argument| argument.replace("%s", url)));
    if !arguments.iter().any(|argument| argument.contains("%s")) {
        command.arg(url);
    }
    command
}
