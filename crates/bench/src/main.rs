//! Times whole release processes side by side. `scripts/bench` builds them and runs this.
#![expect(clippy::print_stdout, reason = "the report is this program's output")]

#[cfg(unix)]
mod exec;
#[cfg(unix)]
mod hit;
#[cfg(unix)]
mod timing;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args().skip(1);
    let programs =
        std::path::PathBuf::from(arguments.next().expect("the folder of the release binaries"));
    let chosen: Vec<String> = arguments.collect();
    let parts: [(_, fn(&_, &mut _)); _] = [("hit", hit::run), ("exec", exec::run)];

    let mut verdicts = timing::Verdicts::default();
    for (name, run) in parts
        .into_iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        println!("\n## {name}\n");
        run(&programs, &mut verdicts);
    }
    u8::from(verdicts.missed > 0).into()
}

#[cfg(not(unix))]
fn main() {
    println!("The benchmark needs Unix.");
}
