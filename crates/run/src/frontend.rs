//! What a run needs from the program that starts it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use freshcred_core::engine::Context;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::maintenance::{Lookup, RevokeReport};
use freshcred_core::os::{Caught, Exit, Process, Signal};
use freshcred_core::{Definition, Error, Fields, Result, Secret};

use crate::lend::Summary;
use crate::prepare::Plan;

/// The variables that a run gives its command.
pub type Environment = BTreeMap<String, OsString>;

/// The run's command. Only the supervisor's thread uses it.
pub trait Command {
    /// Does what the first start needs, while another thread obtains the credentials.
    fn get_ready(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts it, or starts it again. If that fails, this says why and returns the exit code.
    fn start(&mut self, variables: &Environment) -> Result<Option<Process>, u8>;

    /// Sends a signal to the command alone, if it is running.
    fn signal(&mut self, signal: Signal);

    /// Sends it a signal that the run has caught, unless it has had that too.
    fn pass_on(&mut self, caught: Caught);

    /// Sends it TERM, and each of its descendants when that one's parent has ended. It has then
    /// ended only when they all have.
    fn stop(&mut self);

    /// Sends a signal to all of those that are left.
    fn signal_tree(&mut self, signal: Signal);

    /// Has another process finish the run's revocation after this one has ended, if there is one.
    fn leave_cleanup(&mut self) {}

    /// How it has ended. This is returned once for each start.
    fn poll(&mut self) -> Option<Exit>;
}

/// The config, the person, and all that is particular to a vendor.
pub trait Frontend: Send + Sync {
    /// Calls `work` with a way to find the config's credentials.
    fn with_config(&self, work: &mut dyn FnMut(Lookup));

    /// Hides secrets in the log of a CI job, before the command is given them.
    fn mask(&self, secrets: &[Secret]) -> Result<()>;

    /// Asks the person a question whose answer is yes or no.
    fn confirm(&self, question: &str, is_cancelled: &dyn Fn() -> bool) -> bool;

    /// Presents a credential to the server that a question describes.
    fn probe(
        &self,
        cx: &mut Context,
        server: &serde_json::Value,
        fields: &Fields,
    ) -> Result<Feedback>;

    /// Says why the command cannot be started.
    fn explain(&self, failure: &Error);

    /// Says what a revocation has left valid.
    fn report(&self, outcome: RevokeReport, lookup: Lookup);

    /// Says what the borrowers of a run have done.
    fn summarize(&self, summary: &Summary);

    /// Hands one credential over by the key of `refreshing` that fits its kind. The plan is empty if
    /// none does.
    fn plan_for(&self, definition: &Arc<Definition>) -> Result<Plan>;
}
