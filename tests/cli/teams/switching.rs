//! `env --switch`, `shell` and `prompt`, in real shells.

use freshcred_testkit::http::Server;
use freshcred_testkit::{Sandbox, Terminal, eventually, programs};

use crate::checkout::read;
use crate::support::*;

const SETS: &str = "
    credential.seen = { source = 'command', command = ['sh', '-c', 'echo saw-$TOKEN'] }
    env.prod = { ADDRESS = 'prod', TOKEN = 'of-prod' }
    env.staging = { ADDRESS = 'staging', SEEN = { credential = 'seen' } }
    env.tools = { PATH = '/opt' }
    env.broken = { ADDRESS = { env = 'ABSENT' } }";

const STAGING: &str = "ADDRESS=staging\nFRESHCRED_SETS=staging\nSEEN=saw-\n";

/// A home with the script `show`, which prints the sets' variables.
fn home() -> Sandbox {
    let sandbox = configured(SETS);
    sandbox.script("show", "env | grep -E '^(ADDRESS|TOKEN|SEEN|FRESHCRED_SETS)=' | sort; echo --");
    sandbox
}

/// The manual's block in `language` that has `word`.
fn recipe(language: &str, word: &str) -> String {
    let page = read("docs/guides/switching.md");
    blocks(&page, language).into_iter().find(|block| block.contains(word)).expect("a recipe").into()
}

#[test]
fn switching_leaves_no_variable_of_the_earlier_set_even_if_it_fails() {
    if !programs::available(&["zsh", "fish"]) {
        return;
    }
    let steps = "use-set prod; use-set staging; show
        use-set prod; use-set broken || echo failed; show
        use-set prod; use-set && show; use-set && env | grep -c FRESHCRED_EXPORTED";
    for (shell, language) in [("bash", "bash"), ("zsh", "bash"), ("fish --no-config", "fish")] {
        let script = recipe(language, "--switch") + "\n" + steps;
        let outcome = home().cmd(shell).arg("-c").arg(script).run();
        outcome.stdout_is(&format!("{STAGING}--\nfailed\n--\n--\n0\n"));
    }
}

#[test]
fn a_set_may_change_the_path() {
    let script = "own=$PATH program=$(command -v freshcred)
        eval \"$($program env --switch tools)\"; echo $PATH
        eval \"$($program env --switch)\"; [ \"$PATH\" = \"$own\" ]";
    home().sh(script).run().success().stdout_is("/opt\n");
}

#[test]
fn powershell_switches_too() {
    if !programs::available(&["pwsh"]) {
        return;
    }
    let script = "foreach ($set in 'prod', 'staging') {
        freshcred env --switch $set --format powershell | Out-String | Invoke-Expression }; show";
    let outcome = home().cmd("pwsh -NoProfile -Command").arg(script).run();
    outcome.stdout_is(&format!("{STAGING}--\n"));
}

#[test]
fn the_list_of_exported_names_is_never_run_and_only_a_shell_can_switch() {
    let sandbox = home();
    let switch = sandbox.sh("eval \"$(freshcred env --switch)\"; show");
    let listed = switch.env("FRESHCRED_EXPORTED", "x;touch${IFS}ran a=b TOKEN FRESHCRED_EXPORTED");
    listed.env("TOKEN", "old").run().success().stdout_is("--\n");
    assert!(!sandbox.path("ran").exists());
    sandbox.cmd("freshcred env --switch prod --format json").run().code(USAGE).stderr_has("fish");
    sandbox.cmd("freshcred env").run().code(USAGE);
}

#[test]
fn a_shell_has_only_its_own_sets() {
    let mut sandbox = home();
    sandbox.set_env("SHELL", "bash");
    let in_prod = |line: &str| sandbox.cmd("freshcred shell prod").stdin(line).run();
    let staging = format!("{STAGING}--\n");
    in_prod("echo show | freshcred shell staging").success().stdout_is(&staging);
    in_prod("eval \"$(freshcred env --switch staging)\"; show").stdout_is(&staging);
    in_prod("freshcred exec staging -- show").stdout_is(&staging);
    let in_exec = sandbox
        .cmd("freshcred exec prod -- bash -c")
        .arg("eval \"$(freshcred env --switch staging)\"; show");
    in_exec.run().stdout_is(&staging);
    in_prod("exit 7").code(7);
    sandbox.cmd("freshcred shell broken").run().code(125);
}

#[test]
fn a_persons_shell_has_job_control_and_outlives_ctrl_c() {
    let sandbox = home();
    sandbox.write(".bashrc", recipe("bash", "PS1"));
    let mut terminal = Terminal::run(sandbox.cmd("freshcred shell prod").env("SHELL", "bash"));
    terminal.expect("prod ");
    terminal.type_keys("sh -c 'echo started-$ADDRESS; exec sleep 600'\n");
    terminal.expect("started-prod");
    terminal.type_keys("\x1a");
    terminal.expect("Stopped");
    terminal.type_keys("kill -KILL %1; wait; echo done-$TOKEN\n");
    terminal.expect("done-of-prod");
    terminal.type_keys("unfinished\x03");
    terminal.expect("^C");
    terminal.type_keys("exit 3\nexit 3\n");
    assert_eq!(terminal.wait().code(), Some(3), "{}", terminal.screen());
}

/// A home whose set `prod` exports a login of `server`.
fn with_login(server: &Server) -> Sandbox {
    let set = "[env.prod]
        AUTH = { template = 'Bearer ${vault.token}' }
        OTHER = { credential = 'unstored' }
        [credential.unstored]
        source = 'command'
        command = ['echo', 'x']\n";
    configured(fake_login(server.url()) + set)
}

#[test]
fn the_prompt_shows_how_long_the_shells_own_values_last() {
    let server = Server::http(fake_vault(42 * 60 + 50));
    let script = "freshcred prompt; eval \"$(freshcred env --switch prod)\"; freshcred prompt
        freshcred get vault --refresh; freshcred prompt";
    with_login(&server).sh(script).run().silent().stdout_is("prod 42m\ntoken-2\nprod stale\n");

    let server = Server::http(fake_vault(2));
    let sandbox = with_login(&server);
    sandbox.sh("freshcred env --switch prod >exported").run().success();
    let asked = server.requests().len();
    let prompt = || sandbox.sh(". ./exported; freshcred prompt").run().line();
    eventually("it has expired", || prompt() == "prod expired");
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn with_no_set_the_prompt_follows_the_current_context() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let server = Server::http(fake_vault(42 * 60 + 50));
    let sandbox = with_login(&server);
    let prompt = || sandbox.cmd("freshcred prompt").run().success().silent().line();
    sandbox
        .cmd("freshcred setup kube vault --context eu --server https://k8s.test")
        .run()
        .success();
    assert_eq!((prompt().as_str(), server.connections()), ("eu", 0));
    sandbox.get("vault");
    assert_eq!(prompt(), "eu 42m");
    for (name, shown) in [
        ("$(id)%n`x`\\w", "??id??n?x??w"),
        ("arn:aws:eks:eu-west-1:111122223333:cluster/prod", "…west-1:111122223333:cluster/prod"),
    ] {
        sandbox.cmd("kubectl config set-context").arg(name).run().success();
        sandbox.cmd("kubectl config use-context").arg(name).run().success();
        assert_eq!(prompt(), shown);
    }
}

#[test]
fn the_prompt_never_fails_and_runs_no_command() {
    let sandbox = sandbox();
    let key = sandbox.script("key", "echo 0123456789012345678901234567890123456789");
    for config in ["not TOML", "include = ['absent']", "cache.encrypt = { command = ['key'] }"] {
        sandbox.config(config);
        let prompt = sandbox.cmd("freshcred prompt").env("FRESHCRED_SETS", "prod");
        prompt.run().success().silent().stdout_is("prod\n");
    }
    assert_eq!(key.runs(), 0);
    sandbox.write(".kube/config", "{ not: YAML");
    sandbox.cmd("freshcred prompt").run().success().silent().stdout_is("");
}

#[test]
fn the_manuals_recipes_work() {
    if !programs::available(&["zsh", "fish", "starship", "direnv"]) {
        return;
    }
    let mut sandbox = home();
    sandbox.write(".envrc", recipe("bash", "FRESHCRED_CONFIG"));
    sandbox
        .write("freshcred.toml", "credential.own = { source = 'static', token = 'the project' }");
    sandbox.cmd("direnv allow").run().success();
    sandbox.cmd("direnv exec . freshcred get own").run().stdout_is("the project\n");

    sandbox.set_env("FRESHCRED_SETS", "prod");
    let zsh = recipe("zsh", "prompt") + "\nprint -P $RPROMPT";
    sandbox.cmd("zsh -c").arg(zsh).run().stdout_is("prod\n");
    let fish = recipe("fish", "prompt") + "\nfish_right_prompt";
    sandbox.cmd("fish --no-config -c").arg(fish).run().stdout_is("prod\n");
    sandbox.write(".config/starship.toml", recipe("ini", "prompt"));
    let starship = sandbox.cmd("starship module custom.freshcred").env("TERM", "xterm");
    starship.run().stdout_has("prod");
}
