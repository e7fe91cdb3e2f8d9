//! How every program begins and ends: arguments in; one output or one error out.

use std::io::{IsTerminal as _, Write as _};
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use freshcred_core::{Error, Result, SIZE_LIMIT, Secret, log, os, text};

use super::{host, outer_proxy, witness};

/// A command's whole stdout, built before any of it is written, and its exit code.
#[derive(Default)]
pub struct Output {
    pub(crate) stdout: Secret,
    pub(crate) code: u8,
}

/// One of the binaries: its command line, and what it does.
pub trait Binary: Parser {
    const NAME: &str;

    /// Recognises the usual call, which has no flags, without the cost of building a parser.
    fn parse_without_flags(_words: &[&str]) -> Option<Self> {
        None
    }

    /// As [`Self::parse_without_flags`], for a binary that also has a usual call with flags.
    fn parse_with_usual_flags(_words: &[&str]) -> Option<Self> {
        None
    }

    fn run(self) -> Result<Output>;

    /// What to print and return when the program fails with `code`.
    fn on_failure(code: u8) -> Output {
        Output::exit(code)
    }

    /// Whether a shell runs what this call prints, unless stdout is a terminal.
    fn is_output_a_script() -> bool {
        false
    }
}

/// Runs a binary, or the helper process that its first argument asks for.
pub fn main<B: Binary>() -> ExitCode {
    os::forbid_core_dumps();
    os::share_one_heap();
    log::set_program(B::NAME);
    report_panics(B::on_failure);
    os::survive_file_size_limit();
    outer_proxy::take_out();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|first| first.to_str()) {
        Some(host::WORKER_FLAG) => return host::work(),
        Some(witness::FLAG) => return witness::serve(),
        Some(os::GUARD_FLAG) => {
            os::ProcessGroup::guard();
            return ExitCode::SUCCESS;
        }
        _ => {}
    }
    let usual = match arguments.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>() {
        Some(words) if words.iter().any(|word| word.starts_with('-')) => {
            B::parse_with_usual_flags(&words)
        }
        Some(words) => B::parse_without_flags(&words),
        None => None,
    };
    let parsed = usual.map_or_else(B::try_parse, Ok);
    let output = match parsed.map(B::run) {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => {
            log::error(&error);
            B::on_failure(error.exit_code())
        }
        Err(usage) if usage.use_stderr() => {
            if usage.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
                let _ = write!(std::io::stderr(), "{}: ", B::NAME);
            }
            let _ = usage.print();
            B::on_failure(Error::usage("").exit_code())
        }
        Err(help)
            if help.kind() == ErrorKind::DisplayHelp
                && B::is_output_a_script()
                && !std::io::stdout().is_terminal() =>
        {
            let _ = write!(std::io::stderr(), "{}", help.render());
            Output::default()
        }
        Err(help) => {
            let _ = help.print();
            Output::default()
        }
    };
    finish(&output).into()
}

impl Output {
    /// Prints nothing.
    pub(crate) fn exit(code: u8) -> Self {
        Self { code, ..Self::default() }
    }
}

impl<T: Into<Secret>> From<T> for Output {
    fn from(stdout: T) -> Self {
        Self { stdout: stdout.into(), code: 0 }
    }
}

/// If this is a container's first process, runs the command in a child and returns its outcome.
pub(crate) fn run_as_init() -> Result<Option<Output>> {
    if std::process::id() == 1 {
        outer_proxy::put_back();
    }
    match os::run_as_init() {
        Ok(code) => Ok(code.map(Output::exit)),
        Err(error) => Err(Error::other(format!("cannot run as process 1: {error}"))),
    }
}

pub(crate) fn write_stdout(text: &Secret) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.expose().as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| Error::other(format!("cannot write to stdout: {error}")))
}

fn finish(output: &Output) -> u8 {
    match write_stdout(&output.stdout) {
        Ok(()) => output.code,
        Err(error) => {
            log::error(&error);
            output.code.max(1)
        }
    }
}

/// A panic is a failure like any other. Its message is not shown, since it may quote a secret.
fn report_panics(on_failure: fn(u8) -> Output) {
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let error = Error::other(format!("internal error at {place}"));
        log::error(&error.hint("this is a bug in freshcred: please report it"));
        std::process::exit(finish(&on_failure(1)).into());
    }));
    // Lets the tests see the hook at work. Release builds do not have it.
    debug_assert!(!os::is_set("FRESHCRED_TEST_PANIC"));
}

/// Reads the request that a consumer sends its helper.
pub(crate) fn read_stdin() -> Result<Secret> {
    text::decode(read_stdin_bytes()?).map(Secret::from).map_err(unreadable_stdin)
}

/// As [`read_stdin`], but does not decode the request.
pub(crate) fn read_stdin_bytes() -> Result<Vec<u8>> {
    let stdin = std::io::stdin().lock();
    if stdin.is_terminal() {
        return Err(Error::usage("this reads its request from stdin, which is a terminal")
            .hint("let its tool run it, or pipe the request in"));
    }
    os::read_limited(stdin, SIZE_LIMIT, 0).map_err(unreadable_stdin)
}

fn unreadable_stdin(cause: impl std::fmt::Display) -> Error {
    Error::other(format!("cannot read stdin: {cause}"))
}
