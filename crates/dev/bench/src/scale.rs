//! Ten times the job may cost ten times as much, and no more. Every step runs for every dimension.

use std::path::Path;

use freshcred_testkit::Sandbox;

use crate::scale_home::{Home, Sizes};
use crate::timing::Verdicts;

/// With a fifth for noise, and for the processor's caches.
const LIMIT: f64 = 12.0;

/// On a shared machine, a step of several seconds seldom runs undisturbed.
const ROUNDS: usize = 5;

/// Its name, its usual size, and its place among the sizes.
type Dimension = (&'static str, usize, fn(&mut Sizes) -> &mut usize);

const DIMENSIONS: [Dimension; 11] = [
    ("credentials", 200, |sizes| &mut sizes.credentials),
    ("members", 200, |sizes| &mut sizes.members),
    ("profiles", 200, |sizes| &mut sizes.profiles),
    ("contexts", 200, |sizes| &mut sizes.contexts),
    ("variables", 500, |sizes| &mut sizes.variables),
    ("scopes", 50, |sizes| &mut sizes.scopes),
    ("events", 1000, |sizes| &mut sizes.events),
    ("entries", 500, |sizes| &mut sizes.entries),
    ("file-sets", 100, |sizes| &mut sizes.file_sets),
    ("hosts", 20, |sizes| &mut sizes.hosts),
    ("rancher-tokens", 500, |sizes| &mut sizes.rancher_tokens),
];

/// Lines of bash, which run in this order in one home. Each must succeed.
const STEPS: &[&str] = &[
    "freshcred init --yes --config new.toml",
    "freshcred doctor --config new.toml; (($? < 2))",
    "freshcred setup --all --undo",
    "freshcred init --yes --config team.toml --include $CONFIG",
    "for tool in kube aws vault terraform git docker; do freshcred setup $tool --undo; done",
    "freshcred setup kube --wrap",
    "freshcred setup kube --all",
    "freshcred setup kube c0 --user other --context other",
    "freshcred setup aws c0",
    "freshcred setup docker",
    "freshcred setup git",
    "freshcred setup terraform",
    "freshcred setup vault",
    "freshcred setup --all",
    "freshcred console c0 --print; (($? == 78))",
    "freshcred env all",
    "freshcred-env all",
    "freshcred exec all -- true",
    "freshcred exec proxied -- true",
    "SHELL=true freshcred shell all",
    "mkdir -p project; cd project; freshcred exec all proxied --confine -- true",
    "coproc { exec freshcred lend all proxied; }; read -ru $COPROC socket; freshcred borrow --socket $socket -- true && kill $! && wait $!",
    "freshcred approve",
    "freshcred login 'c*' 'm*'",
    "freshcred login 'c*' 'm*' --if-needed",
    "freshcred sync",
    "freshcred get c0 --refresh",
    "freshcred-kube m0",
    "freshcred-vault get",
    "git-credential-freshcred get <<< $'protocol=https\\nhost=h0.test'",
    "docker-credential-freshcred get <<< h0.test",
    "docker-credential-freshcred list",
    "terraform-credentials-freshcred get h0.test",
    "freshcred prompt",
    "FRESHCRED_SETS=all freshcred prompt",
    "freshcred status",
    "freshcred status '*' --check 1s; (($? < 2))",
    "freshcred doctor --json; (($? < 2))",
    "freshcred config",
    "freshcred config '*'",
    "freshcred history",
    "freshcred history 'c*' --json",
    "freshcred completions fish --answer <<< $'freshcred\\nget\\nc'",
    "freshcred schema",
    "freshcred man pages",
    "freshcred rancher sweep rancher --idle 30d --delete",
    "freshcred status --config typo.toml; (($? == 78))",
    "freshcred doctor --config typo.toml; (($? == 1))",
    "freshcred prune",
    "freshcred forget 'c*' 'm*'",
    "freshcred revoke 'c*' 'm*'",
    "freshcred revoke --all",
    "cp moved.toml $CONFIG; freshcred setup kube --all",
    "cp emptied.toml $CONFIG; freshcred setup kube --all",
    "echo '# edited' >> .kube/config; freshcred setup kube --undo",
    "cp moved.toml $CONFIG; freshcred uninstall --yes",
];

/// Processor time in milliseconds, and peak memory in MiB.
#[derive(Clone, Copy)]
struct Cost {
    time: f64,
    memory: f64,
}

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    assert_eq!(commands_without_step(), [""; 0], "each command needs a line in STEPS");
    let only = std::env::var("SCALE_ONLY").ok();
    for (name, usual, size_in) in DIMENSIONS {
        if only.as_ref().is_some_and(|only| only != name) {
            continue;
        }
        let mut least = vec![[Cost { time: f64::MAX, memory: f64::MAX }; 2]; STEPS.len()];
        for _ in 0..ROUNDS {
            let homes = [usual, 10 * usual].map(|count| {
                let mut sizes = Sizes::SMALL;
                *size_in(&mut sizes) = count;
                Home::new(programs, &sizes)
            });
            for (step, costs) in STEPS.iter().zip(&mut least) {
                for (home, least) in homes.iter().zip(costs) {
                    let Cost { time, memory } = measure(&home.sandbox, step);
                    *least = Cost { time: time.min(least.time), memory: memory.min(least.memory) };
                }
            }
        }
        println!("{name}, {usual} to {}", 10 * usual);
        for (step, [small, large]) in STEPS.iter().zip(least) {
            let (time, memory) = (large.time / small.time, large.memory / small.memory);
            let is_met = time <= LIMIT && memory <= LIMIT;
            verdicts.missed += usize::from(!is_met);
            println!(
                "  {step:<66.66} time {time:>5.1}x ({:>5} ms)  memory {memory:>4.1}x ({:>3.0} MiB){}",
                large.time,
                large.memory,
                if is_met { "" } else { "  MISSED" }
            );
        }
    }
}

/// bash measures the time, since GNU time only has hundredths of a second.
fn measure(sandbox: &Sandbox, step: &str) -> Cost {
    let script = format!("TIMEFORMAT='%3U %3S'; time {{ {step}; }} > /dev/null");
    let command = sandbox.cmd("time -f %M bash --norc -c").arg(script);
    let output = command.into_inner().output().expect("GNU time runs");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "`{step}` failed: {stderr}");
    let mut figures = stderr.split_whitespace().rev().map(|word| word.parse::<f64>());
    let [memory, system, user] =
        [(); 3].map(|()| figures.next().and_then(Result::ok).expect("a number"));
    Cost { time: ((user + system) * 1000.0).round().max(1.0), memory: memory / 1024.0 }
}

fn commands_without_step() -> Vec<&'static str> {
    let surface = include_str!("../../../../tests/cli/surface.txt");
    let commands = surface.split("==== ").filter(|part| part.contains("\nUsage: "));
    let leaves = commands.filter(|part| !part.contains("\nCommands:"));
    let has_step =
        |name: &&str| STEPS.iter().any(|step| format!(" {step} ").contains(&format!(" {name} ")));
    leaves.filter_map(|part| part.lines().next()).filter(|name| !has_step(name)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_a_step() {
        assert_eq!(super::commands_without_step(), [""; 0]);
    }
}
