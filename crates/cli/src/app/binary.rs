//! How every program begins and ends: arguments in; one reply or one error out.

use std::io::Write as _;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use freshcred_core::{Error, Result, Secret, log, os};

use crate::commands::exec;
use crate::host;

/// A command's whole stdout, built before any of it is written, and its exit code.
#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) stdout: Secret,
    pub(crate) code: u8,
}

/// What a protocol wants printed, and returned, when the program fails with a code.
pub(crate) type OnFailure = fn(u8) -> Reply;

pub(crate) trait Program: Parser {
    const NAME: &str;

    /// The usual call, which has no flags, without the cost of building a parser.
    fn from_words(_words: &[&str]) -> Option<Self> {
        None
    }

    fn run(self) -> Result<Reply>;

    fn on_failure(code: u8) -> Reply {
        Reply { code, ..Reply::default() }
    }
}

pub(crate) fn main<P: Program>() -> ExitCode {
    log::set_program(P::NAME);
    report_panics(P::on_failure);
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|first| first.to_str()) {
        Some(host::WORKER_FLAG) => return host::work(),
        Some(exec::WITNESS_FLAG) => return u8::from(os::Witness::serve().is_err()).into(),
        _ => {}
    }
    let words: Option<Vec<&str>> =
        arguments.iter().map(|word| word.to_str().filter(|word| !word.starts_with('-'))).collect();
    let reply = match words.as_deref().and_then(P::from_words).map_or_else(P::try_parse, Ok) {
        Ok(program) => program.run().unwrap_or_else(|error| {
            log::error(&error);
            P::on_failure(error.exit_code())
        }),
        Err(message) => {
            if message.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
                && message.use_stderr()
            {
                let _ = write!(std::io::stderr(), "{}: ", P::NAME);
            }
            let _ = message.print();
            if message.use_stderr() {
                P::on_failure(Error::usage("").exit_code())
            } else {
                Reply::default()
            }
        }
    };
    finish(&reply).into()
}

impl<T: Into<Secret>> From<T> for Reply {
    fn from(stdout: T) -> Self {
        Self { stdout: stdout.into(), code: 0 }
    }
}

pub(crate) fn write_stdout(text: &Secret) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.expose().as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| Error::other(format!("cannot write to stdout: {error}")))
}

fn finish(reply: &Reply) -> u8 {
    match write_stdout(&reply.stdout) {
        Ok(()) => reply.code,
        Err(error) => {
            log::error(&error);
            reply.code.max(1)
        }
    }
}

/// A panic is a failure like any other. Its message is not shown, since it may quote a secret.
fn report_panics(on_failure: OnFailure) {
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        log::error(
            &Error::other(format!("internal error at {place}"))
                .hint("this is a bug in freshcred: please report it"),
        );
        std::process::exit(finish(&on_failure(1)).into());
    }));
    // Lets the tests see the hook at work. Release builds do not have it.
    debug_assert!(os::var("FRESHCRED_TEST_PANIC").is_none());
}
