//! Turns the users of the kubeconfigs into credentials.

use std::path::Path;

use freshcred_core::{Error, Result};

use super::aws::{EksCall, Profiles};
use super::call::{Call, not_understood};
use super::draft::{Credential, quoted};
use super::proposal::Proposal;
use super::questions::Questions;
use super::wiring::SetupCall;
use super::{azure, oidc};
use crate::consumers::kube::users::{self, User, UserContext};

/// What can be made of an exec entry.
enum Translation {
    Credential(Credential),
    /// It still needs its profile.
    Eks(EksCall),
    /// The plugin stays, behind the cache.
    Wrap,
}

pub(super) fn propose(
    proposal: &mut Proposal,
    profiles: &mut Profiles,
    questions: &Questions,
) -> Result<()> {
    let users = users::read().unwrap_or_else(|cause| {
        proposal.leave_alone("the kubeconfig", &cause);
        Vec::new()
    });
    for user in &users {
        let what = format!("kubectl's user {}", quoted(&user.name));
        let user_flag = format!("--user={}", user.name);
        let (context, credential) = match translate(user) {
            Ok((context, Translation::Credential(credential))) => (context, Ok(credential)),
            Ok((context, Translation::Eks(mut call))) => {
                let note = call.choose_profile(&what, questions)?;
                let credential = profiles.eks(&call);
                if credential.is_ok() {
                    proposal.notes.extend(note);
                }
                (context, credential)
            }
            Ok((_, Translation::Wrap)) => {
                proposal.notes.push(format!(
                    "{what} keeps its plugin, whose answers will be cached, since only gcloud can use gcloud's login"
                ));
                proposal.wiring.push(SetupCall::new("kube", &["--wrap", &user_flag]));
                continue;
            }
            Err(cause) => {
                proposal.leave_alone(what, &cause);
                continue;
            }
        };
        match credential.and_then(|credential| credential.check().map(|()| credential)) {
            Ok(credential) => {
                let name = proposal.draft.add(credential, format!("For {what}."));
                // With a cluster and a context that exist, `setup` adds neither and asks no server.
                let cluster = format!("--cluster={}", context.cluster);
                let context = format!("--context={}", context.name);
                let arguments = [&name, &user_flag, &cluster, &context, "--force"];
                proposal.wiring.push(SetupCall::new("kube", &arguments));
            }
            Err(cause) => proposal.leave_alone(what, &cause),
        }
    }
    Ok(())
}

/// The error says why the user is left alone.
fn translate(user: &User) -> Result<(&UserContext, Translation)> {
    if let Some(key) = user.other_login {
        return Err(Error::config(format!("it logs in with `{key}`")));
    }
    if user.uses_freshcred {
        return Err(Error::config("it uses freshcred already"));
    }
    let command = user.exec["command"].as_str();
    let command = command.ok_or_else(|| Error::config("it has no exec plugin"))?;
    let context = user.context.as_ref();
    let context = context.ok_or_else(|| Error::config("no context joins it to a cluster"))?;
    let translation = Call::parse(&user.exec).and_then(|call| translate_plugin(command, call));
    Ok((
        context,
        translation.map_err(|cause| cause.hint("`freshcred setup kube --wrap` can cache it"))?,
    ))
}

fn translate_plugin(command: &str, mut call: Call) -> Result<Translation> {
    call.refuse_secrets()?;
    // Any other ending, as in `aws.sh`, is somebody's own script.
    let program = Path::new(command).file_name().unwrap_or_default().to_string_lossy();
    Ok(match program.trim_end_matches(".exe") {
        "kubectl" if call.subcommand.first().is_some_and(|first| first == "oidc-login") => {
            call.subcommand.remove(0);
            Translation::Credential(oidc::translate(call)?)
        }
        "kubelogin" if !call.has("--oidc-issuer-url") => {
            Translation::Credential(azure::translate(call)?)
        }
        "kubelogin" | "kubectl-oidc_login" => Translation::Credential(oidc::translate(call)?),
        "aws" => Translation::Eks(EksCall::of_cli(call)?),
        "aws-iam-authenticator" => Translation::Eks(EksCall::of_authenticator(call)?),
        "gke-gcloud-auth-plugin" => {
            let uses_default = call.take_switch("--use_application_default_credentials");
            call.finish(&[])?;
            if uses_default {
                Translation::Credential(Credential::new("google", "google"))
            } else {
                Translation::Wrap
            }
        }
        _ => return Err(not_understood("its plugin")),
    })
}
