//! `include`.

use freshcred_testkit::eventually;
use freshcred_testkit::http::Server;

use crate::input::limits::capped;
use crate::support::*;

fn token(name: &str, value: &str) -> String {
    format!("[credential.{name}]\nsource = 'static'\ntoken = {value}\n")
}

#[test]
fn later_files_win_and_the_including_file_wins_over_all() {
    let sandbox = configured("include = ['~/team/*.toml', '~/none/*']\ncredential.c.token = 'own'");
    sandbox.write("team/1.toml", ["a", "b", "c"].map(|name| token(name, "'one'")).concat());
    sandbox.write("team/2.toml", "credential.b.token = 'two'\ncredential.c.token = 'two'");
    sandbox.write("team/.#2.toml", "an editor's lock");
    assert_eq!(["a", "b", "c"].map(|name| sandbox.get(name)), ["one", "two", "own"]);
    sandbox.cmd("freshcred status").run().success().silent();
}

#[test]
fn another_source_or_another_form_of_value_replaces_the_old_one_whole() {
    let mut sandbox = configured(
        "include = ['~/team.toml']
         credential.a = { source = 'command', command = ['echo', 'printed'] }
         credential.b.token = { env = 'MINE' }",
    );
    sandbox.write("team.toml", token("a", "'x'") + &token("b", "{ file = 'absent' }"));
    sandbox.set_env("MINE", "mine");
    assert_eq!(["a", "b"].map(|name| sandbox.get(name)), ["printed", "mine"]);
}

#[test]
fn paths_and_commands_start_at_the_file_that_they_stand_in() {
    let sandbox =
        configured("include = '~/team/all.toml'\ncredential.a.fields.own = { file = 'value' }");
    sandbox.write("team/all.toml", "include = ['more/a.toml']");
    let command = "fields.run = { command = ['cat', 'value'] }";
    sandbox.write("team/more/a.toml", token("a", "{ file = 'value' }") + command);
    sandbox.write("team/more/value", "the team's");
    sandbox.write(".config/freshcred/value", "my own");
    let fields = ["token", "run", "own"].map(|field| sandbox.get(&format!("a --field {field}")));
    assert_eq!(fields, ["the team's", "the team's", "my own"]);
}

#[test]
fn a_credential_keeps_its_key_in_an_included_file_a_project_and_a_for_each() {
    let server = Server::http(fake_vault(3600));
    let table = fake_login(server.url()).replace("'secret-id'", "{ command = ['echo', 'id'] }");
    let sandbox = configured(&table);
    assert_eq!(sandbox.get("vault"), "token-1");

    sandbox.config("include = ['~/team/vault.toml']");
    sandbox.write("team/vault.toml", &table);
    assert_eq!(sandbox.get("vault"), "token-1");

    sandbox.write("project/freshcred.toml", "include = ['~/.config/freshcred/config.toml']");
    assert_eq!(sandbox.get("vault --config project/freshcred.toml"), "token-1");
    let both = "include = ['../team/vault.toml', '../.config/freshcred/config.toml']";
    sandbox.write("project/freshcred.toml", both);
    assert_eq!(sandbox.get("vault --config project/freshcred.toml"), "token-1");

    let family =
        table.replace("credential.vault", "credential.'{x.name}'").replace("role-id", "{x.id}");
    let members = "for_each.x = [{ name = 'vault', id = 'role-id' }, { name = 'b', id = 'other' }]";
    sandbox.write("team/vault.toml", family + members);
    assert_eq!(["vault", "b"].map(|name| sandbox.get(name)), ["token-1", "token-2"]);
}

#[test]
fn one_command_in_two_projects_is_two_identities() {
    let sandbox = configured("include = ['~/*/freshcred.toml']");
    for name in ["first", "second"] {
        let config = "include = ['~/.config/freshcred/config.toml']
            credential.a = { source = 'command', command = ['cat', 'id'], cache_for = '1h' }";
        sandbox.write(format!("{name}/project.toml"), config);
        sandbox.write(format!("{name}/id"), name);
        assert_eq!(sandbox.get(&format!("a --config {name}/project.toml")), name);
    }
}

#[test]
fn a_command_is_served_only_for_the_folder_that_it_runs_in() {
    let sandbox = sandbox();
    sandbox.script("where", "basename $PWD");
    for (arguments, folders) in [(", '.'", ["prod", "staging"]), ("", ["freshcred"; 2])] {
        for (team, folder) in ["prod", "staging"].into_iter().zip(folders) {
            let table = format!(
                "credential.a = {{ source = 'command', command = ['where'{arguments}], cache_for = '1h' }}"
            );
            sandbox.write(format!("{team}/team.toml"), table);
            sandbox.config(format!("include = ['~/{team}/team.toml']"));
            assert_eq!(sandbox.get("a"), folder);
        }
    }
}

#[test]
fn a_table_that_only_looks_like_a_value_is_merged() {
    let sandbox = configured("include = ['~/team.toml']\ncredential.a.fields.file = 'z'");
    sandbox.write("team.toml", token("a", "'x'") + "fields = { env = 'y', other = 'kept' }");
    assert_eq!(
        ["env", "other", "file"].map(|field| sandbox.get(&format!("a --field {field}"))),
        ["y", "kept", "z"]
    );
}

#[test]
fn a_worker_refreshes_a_member_of_an_included_file() {
    let server = Server::http(fake_vault(8));
    let sandbox = configured("include = ['~/team.toml']");
    let table = fake_login(server.url()).replace("credential.vault", "credential.'vault-{n}'");
    sandbox.write("team.toml", table + "for_each.n = [1, 2]\nrefresh_before = '50%'");
    sandbox.get("vault-2");
    sandbox.wait_for_state("vault-2", "due");
    sandbox.get("vault-2");
    eventually("it has logged in again", || server.count(FAKE_LOGIN) == 2);
}

#[test]
fn an_error_gives_the_included_file_and_its_line() {
    let sandbox = configured("\n\ninclude = ['~/first.toml', '~/team.toml']");
    sandbox.write("first.toml", token("good", "'x'"));
    for (text, cause) in [
        ("\n[credential.a]\nsource = 'static'\ntokn = 'x'", "team.toml:4: unknown key `tokn`"),
        ("\ncredential.a.source = static", "team.toml:2: "),
        ("\n\n[credentials.a]", "team.toml:3: unknown key `credentials`"),
    ] {
        sandbox.write("team.toml", text);
        sandbox.cmd("freshcred get a").run().code(CONFIG).stderr_has(cause);
    }
}

#[test]
fn doctor_checks_who_can_write_an_included_file() {
    let sandbox = configured("include = ['~/team.toml']");
    sandbox.write("team.toml", token("a", "'x'"));
    sandbox.cmd("freshcred doctor").run().stdout_lacks("others can write");
    let found = sandbox.sh("chmod g+w team.toml; freshcred doctor").run();
    found.stdout_has("others can write").stdout_has("team.toml");
}

#[test]
fn a_cycle_a_missing_file_and_each_limit_are_refused_quickly() {
    let sandbox = sandbox();
    sandbox.sh("ln -s absent link").run().success();
    sandbox.write("a.toml", "include = ['b.toml']");
    sandbox.write("b.toml", "\ninclude = ['a.toml']");
    for number in 0..300 {
        sandbox.write(format!("many/{number}.toml"), "");
    }
    for number in 0..9 {
        sandbox.write(format!("deep/{number}.toml"), format!("include = ['{}.tom*']", number + 1));
        sandbox.write(format!("large/{number}.toml"), "#".repeat(1 << 20));
    }
    for (path, cause) in [
        ("~/a.toml", "b.toml:2: `include` forms a cycle"),
        ("~/absent.toml", "absent.toml, which does not exist"),
        ("~/deep/0.toml", "the limit of 8"),
        ("~/many/*", "the limit of 256 files"),
        ("~/large/*", "the limit of 4 MiB"),
        ("/dev/zero", "config.toml:1: `include` fails"),
        ("~/many", "is a folder"),
        ("~/link*", "does not exist"),
    ] {
        sandbox.config(format!("include = ['{path}']"));
        capped(&sandbox, "freshcred get a").code(CONFIG).stderr_has(cause);
    }
    sandbox.config("include = ['~/deep/1.toml']\n".to_owned() + &token("a", "'x'"));
    assert_eq!(sandbox.get("a"), "x");
}
