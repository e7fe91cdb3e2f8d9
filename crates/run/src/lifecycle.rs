//! A run's life. [`Stage::next`] is a pure function, and decides every step of it.

use std::time::Duration;

use freshcred_core::os::{Exit, Signal};

/// The exit code if freshcred itself has failed, as for env(1).
pub const FAILED: u8 = 125;

/// The exit code if the command has succeeded, but something that can be revoked is still valid.
pub const NOT_REVOKED: u8 = 123;

/// How long a command that is being restarted gets to stop its own children, before they get TERM.
const TIME_FOR_CHILDREN: Duration = Duration::from_secs(10);

/// How much longer it is until all get KILL.
const TIME_BEFORE_KILL: Duration = Duration::from_secs(20);

/// The command runs for at least this long before it is restarted. The pause doubles each time that
/// a restart is wanted sooner, up to [`LONGEST_PAUSE`].
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A signal this soon after the end began is the same one again, as `timeout` sends it twice.
const SAME_SIGNAL: Duration = Duration::from_millis(150);

/// An impatient second Ctrl-C must not stop a revocation that is going well.
const LEAST_TIME_TO_END: Duration = Duration::from_secs(1);

/// The time since any fixed moment.
type Time = Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The credentials for the first start are being obtained.
    Starting,
    Running {
        since: Time,
        pause: Duration,
        restart: Restart,
    },
    /// The command has been told to stop. Its whole tree gets `signal` at `at`. With no `pause`, it
    /// will not be started again.
    Stopping {
        signal: Signal,
        at: Time,
        pause: Option<Duration>,
    },
    /// The command has stopped, and new variables are being obtained.
    Restarting {
        pause: Duration,
    },
    /// Work in progress is being finished, and the run's scope revoked.
    Ending {
        since: Time,
        exit: Exit,
        give_up: Option<Signal>,
    },
    Ended(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    NotWanted,
    At(Time),
    /// The run has had a signal to stop.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// The command's variables are ready.
    Prepared,
    /// They cannot be had, or the command cannot be started. This has the exit code.
    Failed(u8),
    Signal(Signal),
    /// The command should be restarted, and there are variables for that.
    RestartWanted,
    Exited(Exit),
    /// A lender's time is over.
    TimeUp,
    /// The time of [`Stage::deadline`] has come.
    Deadline,
    Finished {
        has_revoked_all: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Start,
    Stop,
    SignalTree(Signal),
    PrepareAgain,
    /// Cancel all work, wait for what cannot be cancelled, and revoke.
    Finish,
    /// Leave the rest of that to another process.
    GiveUp,
    Warn(&'static str),
}

impl Stage {
    pub(crate) fn next(self, event: Event, now: Time) -> (Self, Option<Action>) {
        let end = |exit| (Self::Ending { since: now, exit, give_up: None }, Some(Action::Finish));
        let start = |pause| {
            (Self::Running { since: now, pause, restart: Restart::NotWanted }, Some(Action::Start))
        };
        match (self, event) {
            (Self::Starting, Event::Prepared) => start(SHORTEST_PAUSE),
            (Self::Starting, Event::Signal(signal)) if signal.is_fatal() => {
                end(Exit::Signal(signal))
            }
            (Self::Starting | Self::Running { .. }, Event::Failed(code)) => end(Exit::Code(code)),

            // The command gets the signal, and decides whether that is its end.
            (Self::Running { since, pause, .. }, Event::Signal(signal)) if signal.means_stop() => {
                (Self::Running { since, pause, restart: Restart::Never }, None)
            }
            (Self::Running { .. }, Event::Exited(exit)) => end(exit),
            (Self::Running { restart: Restart::Never, .. }, Event::RestartWanted) => {
                let warning = "the command is not restarted, since it was sent a signal to stop; its variables will expire";
                (self, Some(Action::Warn(warning)))
            }
            (Self::Running { since, pause, restart: Restart::NotWanted }, Event::RestartWanted) => {
                let (at, is_soon) = (since + pause, now < since + pause);
                let warning =
                    "the command is restarted again and again, so each restart now waits longer";
                let action =
                    (is_soon && pause == 4 * SHORTEST_PAUSE).then_some(Action::Warn(warning));
                let pause = if is_soon { LONGEST_PAUSE.min(2 * pause) } else { SHORTEST_PAUSE };
                (Self::Running { since, pause, restart: Restart::At(at) }, action)
            }
            (Self::Running { pause, restart: Restart::At(_), .. }, Event::Deadline) => {
                let at = now + TIME_FOR_CHILDREN;
                (
                    Self::Stopping { signal: Signal::TERM, at, pause: Some(pause) },
                    Some(Action::Stop),
                )
            }

            (Self::Starting, Event::TimeUp) => end(Exit::Code(FAILED)),
            (Self::Running { .. }, Event::TimeUp) => {
                let at = now + TIME_FOR_CHILDREN;
                (Self::Stopping { signal: Signal::TERM, at, pause: None }, Some(Action::Stop))
            }

            (Self::Stopping { signal, pause, .. }, Event::Deadline) => {
                // KILL is repeated, since a process may have started another just before it died.
                let at =
                    now + if signal == Signal::TERM { TIME_BEFORE_KILL } else { SHORTEST_PAUSE };
                (
                    Self::Stopping { signal: Signal::KILL, at, pause },
                    Some(Action::SignalTree(signal)),
                )
            }
            (Self::Stopping { signal, at, .. }, Event::Signal(caught)) if caught.means_stop() => {
                (Self::Stopping { signal, at, pause: None }, None)
            }
            (Self::Stopping { pause: None, .. }, Event::Exited(exit)) => end(exit),
            (Self::Stopping { pause: Some(pause), .. }, Event::Exited(_)) => {
                (Self::Restarting { pause }, Some(Action::PrepareAgain))
            }

            (Self::Restarting { pause }, Event::Prepared) => start(pause),
            // HUP is not among these, since servers take it for a reload.
            (Self::Restarting { .. }, Event::Signal(signal)) if signal.means_stop() => {
                end(Exit::Signal(signal))
            }

            (Self::Ending { exit, .. }, Event::Finished { has_revoked_all }) => {
                let hides_failure = exit == Exit::Code(0) && !has_revoked_all;
                (Self::Ended(if hides_failure { Exit::Code(NOT_REVOKED) } else { exit }), None)
            }
            (Self::Ending { since, exit, give_up: None }, Event::Signal(signal))
                if signal.is_fatal() && now > since + SAME_SIGNAL =>
            {
                (Self::Ending { since, exit, give_up: Some(signal) }, None)
            }
            (Self::Ending { give_up: Some(signal), .. }, Event::Deadline) => {
                (Self::Ended(Exit::Signal(signal)), Some(Action::GiveUp))
            }
            _ => (self, None),
        }
    }

    /// When [`Event::Deadline`] is due.
    pub(crate) fn deadline(self) -> Option<Time> {
        match self {
            Self::Running { restart: Restart::At(at), .. } => Some(at),
            Self::Stopping { at, .. } => Some(at),
            Self::Ending { since, give_up: Some(_), .. } => Some(since + LEAST_TIME_TO_END),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::Event::{Deadline, Exited, Failed, Finished, Prepared, RestartWanted};
    use super::*;

    const OK: Exit = Exit::Code(0);
    const TERM: Event = Event::Signal(Signal::TERM);
    const HUP: Event = Event::Signal(Signal::HUP);
    const DONE: Event = Finished { has_revoked_all: true };
    const UNDONE: Event = Finished { has_revoked_all: false };
    const KILLED: Exit = Exit::Signal(Signal::TERM);

    /// Each event comes at its second, and each deadline at its own time. Returns the actions with
    /// their seconds, and the exit.
    fn play(events: &[(u64, Event)]) -> (Vec<(u64, Action)>, Option<Exit>) {
        let (mut stage, mut actions, mut now) = (Stage::Starting, Vec::new(), Duration::ZERO);
        for (second, event) in events {
            loop {
                let deadline = stage.deadline().filter(|at| at.as_secs() <= *second);
                now = now.max(deadline.unwrap_or(Duration::from_secs(*second)));
                let action;
                (stage, action) =
                    stage.next(if deadline.is_some() { Deadline } else { *event }, now);
                let action =
                    action.map(|action| if let Warn(_) = action { Warn("") } else { action });
                actions.extend(action.map(|action| (now.as_secs(), action)));
                if deadline.is_none() {
                    break;
                }
            }
        }
        (actions, if let Stage::Ended(exit) = stage { Some(exit) } else { None })
    }

    #[test]
    fn every_way_to_end_finishes_once_and_gives_the_right_exit() {
        let ran = vec![(0, Start), (5, Finish)];
        let stopped = vec![(0, Start), (4, Stop), (5, Finish)];
        let cases: [(&[_], _, _); 10] = [
            (&[(0, Prepared), (4, Event::TimeUp), (5, Exited(OK)), (6, DONE)], stopped, OK),
            (&[(0, Prepared), (5, Exited(OK)), (6, DONE)], ran.clone(), OK),
            (&[(0, Prepared), (5, Exited(OK)), (6, UNDONE)], ran.clone(), Exit::Code(NOT_REVOKED)),
            (&[(0, Prepared), (5, Exited(Exit::Code(3))), (6, UNDONE)], ran.clone(), Exit::Code(3)),
            (&[(0, Prepared), (1, TERM), (5, Exited(OK)), (6, DONE)], ran.clone(), OK),
            (&[(0, Prepared), (5, Failed(127)), (6, DONE)], ran, Exit::Code(127)),
            (&[(1, Failed(FAILED)), (2, UNDONE)], vec![(1, Finish)], Exit::Code(FAILED)),
            (&[(1, TERM), (2, Prepared), (3, Failed(1)), (4, DONE)], vec![(1, Finish)], KILLED),
            // The same signal again does not stop the revocation, but a later one does.
            (&[(1, TERM), (1, TERM), (9, DONE)], vec![(1, Finish)], KILLED),
            (&[(1, Failed(1)), (4, TERM), (9, DONE)], vec![(1, Finish), (4, GiveUp)], KILLED),
        ];
        for (events, actions, exit) in cases {
            assert_eq!(play(events), (actions, Some(exit)), "{events:?}");
        }
    }

    #[test]
    fn a_restart_stops_the_whole_command_first_and_gives_way_to_a_signal() {
        let cases: [(&[_], &[_]); 7] = [
            (&[(6, Exited(KILLED)), (7, Prepared)], &[(6, PrepareAgain), (7, Start)]),
            (&[(6, RestartWanted), (7, Exited(OK))], &[(7, PrepareAgain)]),
            (
                &[(35, Exited(KILLED))],
                &[
                    (15, SignalTree(Signal::TERM)),
                    (35, SignalTree(Signal::KILL)),
                    (35, PrepareAgain),
                ],
            ),
            (&[(6, TERM), (7, Exited(OK))], &[(7, Finish)]),
            (&[(6, HUP), (7, Exited(OK))], &[(7, PrepareAgain)]),
            (&[(6, Exited(OK)), (7, TERM), (8, Prepared)], &[(6, PrepareAgain), (7, Finish)]),
            (&[(6, Exited(OK)), (7, HUP), (8, Prepared)], &[(6, PrepareAgain), (8, Start)]),
        ];
        for (events, actions) in cases {
            let (taken, _) = play(&[&[(0, Prepared), (5, RestartWanted)], events].concat());
            assert_eq!(taken, [&[(0, Start), (5, Stop)], actions].concat(), "{events:?}");
        }
        let after_a_signal = play(&[(0, Prepared), (1, TERM), (5, RestartWanted), (99, HUP)]);
        assert_eq!(after_a_signal.0, [(0, Start), (5, Warn(""))]);
    }

    #[test]
    fn restarts_that_keep_coming_wait_longer_until_one_start_has_lasted() {
        let mut stage = Stage::Starting.next(Prepared, Duration::ZERO).0;
        let mut now = Duration::ZERO;
        let lives = [0, 0, 0, 0, 0, 0, 0, 0, 100, 0].map(|wanted_after| {
            let started = now;
            stage = stage.next(RestartWanted, now + Duration::from_secs(wanted_after)).0;
            now = stage.deadline().unwrap().max(now + Duration::from_secs(wanted_after));
            for event in [Deadline, Exited(KILLED), Prepared] {
                stage = stage.next(event, now).0;
            }
            (now - started).as_secs()
        });
        assert_eq!(lives, [1, 2, 4, 8, 16, 32, 60, 60, 100, 1]);
    }
}
