//! Finding the config, and saying what is wrong with it.

use freshcred_testkit::Outcome;

use crate::support::*;

const GOOD: &str = "[credential.good]\nsource = 'static'\ntoken = 'abc'\n";

#[track_caller]
fn rejected(config: &str) -> Outcome {
    let outcome = configured(config).cmd("freshcred get app").run();
    outcome.code(CONFIG).stdout_is("").stderr_has("freshcred: ");
    outcome
}

#[test]
fn an_unknown_key_gives_its_line_and_a_suggestion() {
    rejected("[credential.app]\nsource = 'command'\ncommand = ['true']\ncache_fro = '1m'")
        .stderr_has("config.toml:4")
        .stderr_has("did you mean `cache_for`?");
}

#[test]
fn an_unknown_source_gives_its_line_and_a_suggestion() {
    rejected("[credential.app]\nsource = 'statik'")
        .stderr_has("config.toml:2")
        .stderr_has("did you mean `static`?");
}

#[test]
fn an_unknown_parent_gives_its_line_and_a_suggestion() {
    rejected(&format!(
        "{GOOD}[credential.app]\nsource = 'static'\ntoken = {{ credential = 'goood' }}"
    ))
    .stderr_has("config.toml:6")
    .stderr_has("did you mean `good`?");
}

#[test]
fn an_unknown_name_on_the_command_line_gets_a_suggestion() {
    let outcome = configured(GOOD).cmd("freshcred get goood").run();
    outcome.code(CONFIG).stderr_has("did you mean `good`?");
}

#[test]
fn bad_syntax_and_bad_values_give_their_line() {
    let start = "[credential.app]\nsource = 'command'\ncommand = ['true']\n";
    for bad in ["cache_for = ", "cache_for = 'soon'", "cache_for = true", "refresh_before = '120%'"]
    {
        rejected(&format!("{start}{bad}\n")).stderr_has("config.toml:4");
    }
}

fn link(name: &str, parent: &str) -> String {
    format!("[credential.{name}]\nsource = 'static'\ntoken = {{ credential = '{parent}' }}\n")
}

#[test]
fn a_cycle_is_named() {
    rejected(&(link("app", "other") + &link("other", "app")))
        .stderr_has("config.toml:")
        .stderr_has("app")
        .stderr_has("other");
}

#[test]
fn a_chain_that_is_too_deep_is_refused() {
    let links: String = (0..20).map(|n| link(&format!("n{n}"), &format!("n{}", n + 1))).collect();
    rejected(&(link("app", "n0") + &links + &link("n20", "good") + GOOD)).stderr_has("16");
}

#[test]
fn an_oversized_config_is_refused() {
    rejected(&"# padding\n".repeat(500_000)).stderr_has("4 MiB");
}

#[test]
fn a_mistake_elsewhere_stops_status_but_not_get() {
    let sandbox = configured(format!("{GOOD}[credential.app]\nsource = 'statik'"));
    assert_eq!(sandbox.get("good"), "abc");
    sandbox.cmd("freshcred status").run().code(CONFIG).stderr_has("config.toml:5");
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_default() {
    let mut sandbox = configured(GOOD);
    sandbox.write("flag.toml", GOOD.replace("abc", "flag"));
    assert_eq!(sandbox.get("good"), "abc");
    sandbox.set_env("FRESHCRED_CONFIG", sandbox.write("env.toml", GOOD.replace("abc", "variable")));
    assert_eq!(sandbox.get("good"), "variable");
    assert_eq!(sandbox.get("good --config flag.toml"), "flag");
}

#[test]
fn the_current_folder_is_never_searched() {
    let sandbox = sandbox();
    for name in ["config.toml", "freshcred.toml", "freshcred/config.toml"] {
        sandbox.write(name, GOOD);
    }
    sandbox.cmd("freshcred get good").run().code(CONFIG);
}

#[test]
fn paths_start_at_the_configs_folder_and_expand_variables() {
    let mut sandbox =
        configured("[credential.app]\nsource = 'static'\ntoken = { file = '${env:STAGE}/token' }");
    sandbox.set_env("STAGE", "prod");
    sandbox.write(".config/freshcred/prod/token", "beside\r\n");
    assert_eq!(sandbox.get("app"), "beside");
}

#[test]
#[cfg(unix)]
fn a_config_or_an_included_file_that_every_user_can_write_is_refused() {
    let sandbox = sandbox();
    let team = sandbox.write("team.toml", "[credential.a]\nsource = 'static'\ntoken = 'mine'");
    for path in [sandbox.config("include = ['~/team.toml']"), team] {
        sandbox.cmd("chmod 666").arg(&path).run().success();
        let outcome = sandbox.cmd("freshcred get a").run();
        outcome.code(CONFIG).stderr_has(path.to_str().unwrap()).stderr_has("chmod o-w");
        // Many systems give each user a group of their own, and let it write.
        sandbox.cmd("chmod o-w").arg(&path).run().success();
        assert_eq!(sandbox.get("a"), "mine");
    }
}
