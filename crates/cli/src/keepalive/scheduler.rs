//! Runs recurring chores when their alarms ring, each on a thread of its own, so that one issuer
//! that hangs holds up nothing else. In between, there is one sleeping thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::alarm::{Alarm, TICK};

/// Chores start this far apart while others are busy: quick ones then never need many threads.
const STAGGER: Duration = Duration::from_millis(50);

pub(crate) trait Chore: Send {
    fn alarm(&self) -> &Alarm;
    /// Does what is due, and sets the alarm again.
    fn work(&mut self);
}

pub(crate) struct Crew {
    idle: Vec<Box<dyn Chore>>,
    busy: usize,
    last_start: Instant,
    sender: Sender<Message>,
    messages: Receiver<Message>,
}

/// A crew at work. It is dismissed when this is dropped.
pub(crate) struct Shift {
    dismissal: Dismissal,
    ended: Receiver<()>,
}

struct Dismissal(Sender<Message>);

enum Message {
    Done(Box<dyn Chore>),
    Stop,
}

impl Crew {
    /// Runs on another thread, if `hire` there returns true.
    pub(crate) fn start(hire: impl FnOnce(&mut Self) -> bool + Send + 'static) -> Shift {
        let ((sender, messages), (running, ended)) = (mpsc::channel(), mpsc::channel());
        let dismissal = Dismissal(sender.clone());
        thread::spawn(move || {
            let mut crew =
                Self { idle: Vec::new(), busy: 0, last_start: Instant::now(), sender, messages };
            if hire(&mut crew) {
                crew.run();
            }
            drop(running);
        });
        Shift { dismissal, ended }
    }

    pub(crate) fn add(&mut self, chore: impl Chore + 'static) {
        self.idle.push(Box::new(chore));
    }

    /// Returns once it is dismissed and no chore is busy.
    fn run(mut self) {
        let (mut ringing, mut is_dismissed) = (Vec::new(), false);
        let mut pause = Duration::ZERO;
        while !is_dismissed || self.busy > 0 {
            match self.messages.recv_timeout(pause) {
                Ok(Message::Done(chore)) => {
                    self.busy -= 1;
                    self.idle.push(chore);
                }
                Ok(Message::Stop) => {
                    is_dismissed = true;
                }
                Err(_) => {}
            }
            if is_dismissed {
                pause = TICK;
                continue;
            }
            if ringing.is_empty() {
                ringing.extend(self.idle.extract_if(.., |chore| chore.alarm().is_ringing()));
            }
            if let Some(chore) =
                ringing.pop_if(|_| self.busy == 0 || self.last_start.elapsed() >= STAGGER)
            {
                self.assign(chore);
            }
            let longest = if ringing.is_empty() { TICK } else { STAGGER };
            pause = self
                .idle
                .iter()
                .filter_map(|chore| chore.alarm().left())
                .filter(|_| ringing.is_empty())
                .fold(longest, Duration::min);
        }
    }

    fn assign(&mut self, mut chore: Box<dyn Chore>) {
        (self.busy, self.last_start) = (self.busy + 1, Instant::now());
        let sender = self.sender.clone();
        thread::spawn(move || {
            chore.work();
            sender.send(Message::Done(chore)).is_ok()
        });
    }
}

impl Shift {
    /// Returns whether every chore had ended within `wait`.
    pub(crate) fn end(self, wait: Duration) -> bool {
        drop(self.dismissal);
        self.ended.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected)
    }
}

impl Drop for Dismissal {
    fn drop(&mut self) {
        let _ = self.0.send(Message::Stop);
    }
}
