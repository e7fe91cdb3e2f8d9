//! `freshcred borrow`: `exec`, with sets that come from a lender.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use clap::Args;
use freshcred_core::cache::SocketFile;
use freshcred_core::engine::withheld::LENDER;
use freshcred_core::{Error, Result, Secret, log, maintenance, os};
use freshcred_run::borrow::Borrowed;
use freshcred_run::socket::Socket;
use freshcred_run::{Run, SystemThreads};

use super::Exec;
use super::child::{Child, FirstStart, Role, Watch};
use super::frontend::CommandLine;
use super::startup::StartupHook;
use crate::app::{Common, EngineSettings, Interactive, Output, binary, from_user, outer_proxy};
use crate::commands::active_sets::{ActiveSets, Incoming};
use crate::commands::job_log;
use crate::consumers::{self, CLIENTS};
use crate::install::paths;

/// Run a command with the sets of a `freshcred lend`; needs no config, cache or home
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred borrow --socket /run/lent/socket -- kubectl get pods
  FRESHCRED_SOCKET=/run/lent/socket freshcred borrow")]
pub(crate) struct Borrow {
    /// The lender's socket [env: FRESHCRED_SOCKET]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// What `lend --ssh` runs. The lender names the command, and the socket is removed at the end.
    #[arg(long, hide = true)]
    over_ssh: bool,
    /// The program and its arguments [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
    /// A credential under `on_approval`, in place of the sets.
    #[arg(skip)]
    name: Option<String>,
    #[arg(skip)]
    unset: Vec<String>,
}

impl Borrow {
    /// `exec NAME` under `borrow`.
    pub(super) fn by_name(exec: Exec, lender: Socket, common: Common) -> Result<Output> {
        let has_flag = exec.revoke || exec.restart || exec.confine || !exec.files.is_empty();
        let has_demand = exec.serving.refresh || exec.serving.min_ttl.is_some();
        let ([name], false) = (&exec.sets[..], has_flag || has_demand) else {
            return Err(Error::usage(
                "under `borrow`, this takes one name from `on_approval`, and no flag for a run",
            )
            .hint(format!("to use a config of your own, unset {LENDER}")));
        };
        let (name, command) =
            (Some(name.clone()), if exec.is_shell { Vec::new() } else { exec.command });
        Self { socket: Some(lender.0), name, command, unset: exec.unset, over_ssh: false }
            .run(common)
    }

    pub(crate) fn run(self, common: Common) -> Result<Output> {
        os::require(os::Feature::Lending)?;
        if let Some(output) = binary::run_as_init()? {
            return Ok(output);
        }
        let common = common.completed()?;
        log::set_verbose(common.verbose > 0);
        let socket =
            self.socket.clone().or(Socket::of_lender().map(|lender| lender.0)).ok_or_else(
                || {
                    Error::usage("no lender is named").hint(format!(
                        "give --socket or {LENDER} the path that `freshcred lend` prints"
                    ))
                },
            )?;
        let socket = from_user(&socket)?;
        os::change_variable(LENDER, Some(&paths::path_text(&socket)?));
        let forwarded = self.over_ssh.then(|| SocketFile::at(&socket)).flatten();
        let borrowed = Borrowed::ask(Socket(socket), self.name.clone(), common.timeout);
        let outcome = borrowed.and_then(|mut borrowed| {
            borrowed.forwarded.clone_from(&forwarded);
            self.run_with(borrowed)
        });
        forwarded.iter().for_each(SocketFile::remove);
        outcome
    }

    fn run_with(self, borrowed: Borrowed) -> Result<Output> {
        let offer = &borrowed.offer;
        job_log::mask(&Vec::from_iter(offer.secrets.iter().map(|secret| Secret::from(&**secret))))?;
        let mut incoming = Incoming { sets: offer.sets.clone(), ..Incoming::default() };
        incoming.unset = [&offer.unset[..], &self.unset].concat();
        incoming.values.extend(
            offer.variables.iter().map(|(name, value)| (name.into(), Some(value.expose().into()))),
        );
        incoming.values.extend(offer.files.iter().map(|(name, _)| (name.into(), None)));
        let has_key = |key| offer.directions.iter().any(|(own, _)| own == key);
        let clients = Vec::from_iter(CLIENTS.iter().filter(|clients| has_key(clients.key.name)));
        incoming.replaced = clients.iter().flat_map(|clients| clients.all_replaced()).collect();
        let has_listener = clients.iter().any(|clients| clients.use_listener);

        let mut active = ActiveSets::read();
        if self.name.is_some() {
            // The approved credential is added to the lent sets, whose proxy still serves their hosts.
            outer_proxy::put_back();
        } else {
            active.leave(|load| incoming.overrides(load)).apply_to_this_process();
        }
        let mut words = self.command;
        if self.over_ssh {
            words = offer.command.iter().map(OsString::from).collect();
        }
        let is_shell = words.is_empty();
        words.extend(is_shell.then(|| os::persons_shell().into()));
        let mut command = Command::new(&words[0]);
        os::raise_file_limit(Some(command.args(&words[1..])));

        log::never_block();
        let (settings, is_confined) = (EngineSettings::of_borrower(), offer.is_confined);
        let engine = settings.clone().engine(Interactive::Never);
        maintenance::clean_up_after_runs(&engine);
        let run = Run::begin(
            &engine,
            false,
            Arc::new(SystemThreads),
            Arc::new(CommandLine(Arc::default())),
        )?;
        let watch = Watch::new(&run, settings)?;
        if is_confined {
            os::sandbox::unblock_signals();
        }
        let hook = if is_shell { StartupHook::prepare(words[0].as_ref(), &run)? } else { None };
        let first_start = FirstStart { active, incoming, hook, has_listener };
        let mut child = Child::new(command, Role::Given(Some(first_start.into())), watch);
        if is_confined {
            child.hint =
                "if it is not in the system's folders, add its folder to `confine.read` in the set";
        }
        let exit =
            freshcred_run::supervise(&run, borrowed.into_plan(consumers::follower), &mut child)?;
        drop(child);
        Ok(Output::exit(exit.code()))
    }
}
