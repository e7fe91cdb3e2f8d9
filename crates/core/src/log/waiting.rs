//! The one line that tells a person at a terminal what a slow call is waiting for.

use std::io::{self, IsTerminal as _};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::{mutex, os};

const DELAY: Duration = Duration::from_secs(2);

static STATE: Mutex<State> =
    Mutex::new(State { subjects: Vec::new(), timer: None, prompts: 0, is_told: false });

struct State {
    /// What is being waited for. A parent comes after its child.
    subjects: Vec<String>,
    /// Dropping it ends the thread that shows the line.
    timer: Option<Sender<()>>,
    /// How many [`Prompt`]s there are.
    prompts: usize,
    is_told: bool,
}

/// A wait, which ends when this is dropped.
pub struct Wait(String);

/// Holds the line back while a person may be typing, until this is dropped.
pub struct Prompt(());

impl Wait {
    /// Begins a wait for what `subject` describes. With no terminal it does nothing.
    pub fn begin(subject: impl FnOnce() -> String) -> Option<Self> {
        if !io::stderr().is_terminal() && super::hidden_terminal().is_none() {
            return None;
        }
        let (subject, mut state) = (subject(), mutex::lock(&STATE));
        state.subjects.push(subject.clone());
        if state.timer.is_none() && !state.is_told {
            let (timer, ended) = mpsc::channel();
            state.timer = Some(timer);
            let _ = os::start_thread(move || {
                while ended.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                    tell();
                }
            });
        }
        Some(Self(subject))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut state = mutex::lock(&STATE);
        if let Some(own) = state.subjects.iter().rposition(|subject| *subject == self.0) {
            state.subjects.remove(own);
        }
        if state.subjects.is_empty() {
            state.timer = None;
        }
    }
}

impl Prompt {
    /// Notes that the terminal is in use.
    pub fn begin() -> Self {
        mutex::lock(&STATE).prompts += 1;
        Self(())
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        mutex::lock(&STATE).prompts -= 1;
    }
}

/// Leaves the line out, since the person has been told what is going on.
pub fn skip_wait_notice() {
    mutex::lock(&STATE).is_told = true;
}

fn tell() {
    let mut state = mutex::lock(&STATE);
    if state.prompts == 0
        && !state.is_told
        && let Some(subject) = state.subjects.last().cloned()
    {
        state.is_told = true;
        drop(state);
        super::say_on_terminal(format_args!("waiting for {subject}"));
    }
}
