//! Times whole release processes side by side. `scripts/bench` builds them and runs this.
#![expect(clippy::print_stdout, reason = "the report is this program's output")]

mod aws;
mod chart;
mod confine;
mod earlier;
mod exec;
mod hit;
mod listener;
mod miss;
mod others;
mod proxy;
mod scale;
mod scale_home;
mod timing;
mod watch;
mod wide;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::timing::Verdicts;

type Part = fn(&Path, &mut Verdicts);

const PARTS: [(&str, Part); 12] = [
    ("hit", hit::run),
    ("earlier", earlier::run),
    ("others", others::run),
    ("miss", miss::run),
    ("aws", aws::run),
    ("exec", exec::run),
    ("listener", listener::run),
    ("proxy", proxy::run),
    ("confine", confine::run),
    ("wide", wide::run),
    ("scale", scale::run),
    ("watch", watch::run),
];

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let programs = PathBuf::from(arguments.next().expect("the folder of the release binaries"));
    let mut verdicts = Verdicts::default();
    let mut names: Vec<_> = arguments.collect();
    if names.is_empty() {
        names = PARTS.map(|(name, _)| name.to_owned()).into();
    }
    for name in names {
        let Some((_, run)) = PARTS.iter().find(|(own, _)| *own == name) else {
            println!("the parts are {:?}", PARTS.map(|(name, _)| name));
            return ExitCode::FAILURE;
        };
        println!("\n## {name}\n");
        run(&programs, &mut verdicts);
    }
    u8::from(verdicts.missed > 0).into()
}
