use clap::Args;
use freshcred_core::Result;

use crate::app::Inputs;
use crate::options::{Common, Interactive};
use crate::outcome::Reply;

/// Stop serving credentials, so that the next call obtains others; revokes nothing
#[derive(Args)]
#[command(after_help = "\
Examples:
  freshcred forget prod
  freshcred forget aws     # a wrapped plugin goes by its program's name")]
pub(crate) struct Forget {
    #[arg(required_unless_present = "all", value_name = "NAME")]
    names: Vec<String>,
    /// Everything in the scope
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Forget {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(Interactive::Never)?;
        let shelves = self.names.iter().map(|name| app.shelf(name)).collect::<Result<Vec<_>>>()?;
        shelves
            .iter()
            .map(|shelf| Some(shelf.as_str()))
            .chain(self.all.then_some(None))
            .try_for_each(|name| app.engine.forget(name))?;
        Ok(Reply::default())
    }
}
