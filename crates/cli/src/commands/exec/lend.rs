//! `freshcred lend`: a run that has borrowers in place of a command.

use std::io::{IsTerminal as _, stdin, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::Args;
use freshcred_core::engine::withheld::LENDER;
use freshcred_core::{Error, Result, duration, log, os, text};
use freshcred_run::lend::{Borrower, Place, Terms};
use freshcred_run::{FAILED, NoCommand, Plan, Run, supervise};

use super::child::{Child, Role};
use super::{Exec, begin};
use crate::app::binary::{self, write_stdout};
use crate::app::{Common, Output, Serving, from_user};
use crate::sets::EnvSet;

/// Serve sets to a container or another machine, and revoke their credentials at the end
#[derive(Args)]
#[command(after_help = "\
It prints the socket's path once it is ready. `freshcred borrow` on the other side gets these sets, and
nothing else of yours.

Examples:
  freshcred lend staging --socket \"$XDG_RUNTIME_DIR/dev/socket\"
  freshcred lend staging --ssh build-host -- terraform plan")]
pub(crate) struct Lend {
    /// Env sets or credentials of the config; a later one overrides an earlier
    #[arg(required = true, value_name = "SET")]
    sets: Vec<String>,
    /// Where to serve them [default: in a new private folder]
    #[arg(long, value_name = "PATH", conflicts_with = "ssh")]
    socket: Option<PathBuf>,
    /// End after this long
    #[arg(long = "for", value_name = "DURATION", default_value = "8h", value_parser = duration::parse)]
    limit: Duration,
    /// Forward the socket with your own ssh, and run `freshcred borrow` at this destination
    #[arg(long, value_name = "DEST")]
    ssh: Option<String>,
    #[command(flatten)]
    serving: Serving,
    /// With --ssh, the program to run there and its arguments [default: a shell]
    #[arg(last = true, requires = "ssh")]
    command: Vec<String>,
}

impl Lend {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        os::require(os::Feature::Lending)?;
        if self.limit.is_zero() {
            return Err(Error::usage("--for is zero").hint("give a time such as 1h"));
        }
        if let Some(output) = binary::run_as_init()? {
            return Ok(output);
        }
        // The person may have set it for the borrowers that they are about to start.
        os::change_variable(LENDER, None);
        let exec = Exec { sets: self.sets, serving: self.serving, ..Exec::default() };
        let (active, outer_runs, inputs) = exec.load(common)?;
        log::never_block();
        let app = inputs.open(self.serving.interactive()?)?;
        let set = EnvSet::read(&app.catalog, &exec.sets)?;
        if set.confine.is_some() {
            log::warn(
                "`confine` does not apply to a loan, so the borrower needs a container or a machine of its own",
            );
        }
        let (plan, terms) = exec.plan_loan(&app, set, &active, &outer_runs)?;
        let named = self.socket.as_deref().map(from_user).transpose()?;
        let (run, mut watch) = begin(app, true)?;
        let place = Place::of(&run, named)?;
        let (socket, terms) =
            (place.path.clone(), Terms { socket: Some(place), limit: Some(self.limit), ..terms });

        let exit = if let Some(destination) = &self.ssh {
            let mut ssh = ssh_command(destination, &socket);
            os::raise_file_limit(Some(&mut ssh));
            let mut child = Child::new(ssh, Role::Ssh, watch);
            child.hint = "install OpenSSH's client";
            let plan = lent_to(plan, terms, Borrower::Remote(self.command), destination, &run);
            supervise(&run, plan, &mut child)?
        } else {
            os::raise_file_limit(None);
            watch.start()?;
            let line = format!("{}\n", socket.display()).into();
            let print_path = || write_stdout(&line).inspect_err(log::error).map_err(|_| FAILED);
            let mut command = NoCommand::new(&run, &print_path);
            let plan = lent_to(
                plan,
                terms,
                Borrower::Any,
                &format!("a borrower at {}", socket.display()),
                &run,
            );
            let exit = supervise(&run, plan, &mut command)?;
            if command.is_cleanup_left {
                watch.witness.leave();
            }
            drop(watch);
            exit
        };
        Ok(Output::exit(exit.code()))
    }
}

/// `who` names the borrower to the person who is asked for an approval.
pub(super) fn lent_to(plan: Plan, terms: Terms, borrower: Borrower, who: &str, run: &Run) -> Plan {
    let description =
        format!("{who} (run {:.8}, with {})", run.id().as_str(), terms.sets.join(" "));
    Plan { lending: Some(Terms { borrower, description, ..terms }), ..plan }
}

fn ssh_command(destination: &str, socket: &Path) -> Command {
    let remote = format!("/tmp/freshcred-{}.socket", text::hex(&os::random::<12>()));
    // Every login shell reads this line alike. sshd leaves the socket behind, so the borrower removes it.
    let line = format!(
        "sh -c 'PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; \
         freshcred borrow --help >/dev/null 2>&1 && exec freshcred borrow --over-ssh --socket {remote}; \
         rm -f {remote}; echo \"freshcred: install version {} on the remote machine, in PATH or ~/.local/bin\" >&2; exit {FAILED}'",
        env!("CARGO_PKG_VERSION")
    );
    let mut command = Command::new("ssh");
    for option in ["ExitOnForwardFailure=yes", "ClearAllForwardings=no", "RemoteCommand=none"] {
        command.args(["-o", option]);
    }
    command.arg(if stdin().is_terminal() && stdout().is_terminal() { "-t" } else { "-T" });
    command.arg("-R").arg(format!("{remote}:[{}]", socket.display()));
    command.args(["--", destination, &line]);
    command
}
