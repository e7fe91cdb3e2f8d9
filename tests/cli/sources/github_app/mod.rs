//! `github-app`, against a double that Octokit also works with.

#[cfg(unix)]
mod git;
mod octokit;
mod replies;
mod tokens;

use freshcred_testkit::Sandbox;
use freshcred_testkit::github_app::{CLIENT_ID, GitHubApp, KEY};

use crate::support::*;

/// A credential named `app`, and an env set of that name.
fn config(github: &GitHubApp, settings: &str) -> String {
    format!(
        "[env.app]
         GH_TOKEN = {{ credential = 'app' }}
         [credential.app]
         source = 'github-app'
         address = '{}'
         client_id = '{CLIENT_ID}'
         private_key = '~/app.pem'
         {settings}\n",
        github.address(),
    )
}

fn start(settings: &str) -> (GitHubApp, Sandbox) {
    let github = GitHubApp::start();
    let sandbox = configured(config(&github, settings));
    sandbox.write("app.pem", KEY.private_key_pem());
    (github, sandbox)
}

/// For each token so far, whether it is revoked.
fn revoked(github: &GitHubApp) -> Vec<bool> {
    github.state().tokens.iter().map(|token| token.is_revoked).collect()
}
