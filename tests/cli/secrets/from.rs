//! `from`, and a credential in place of a set.

use freshcred_testkit::{eventually, lab};
use serde_json::json;

use crate::support::*;

const APPS: &str = "
    credential.prod = { source = 'static', fields = { ADDRESS = 'prod', KEY = 'of-prod', ONLY_PROD = 'p' } }
    credential.staging = { source = 'static', fields = { ADDRESS = 'staging', KEY = 'of-staging' } }
    credential.other = { source = 'static', fields = { OTHER = 'o' } }
";

#[test]
fn a_vault_secret_gives_its_own_keys_in_every_form_with_one_read() {
    let Some(vault) = lab::vault() else { return };
    let data = json!({ "password": "p\"w", "USER": "app" });
    let path = vault.kv2(data.clone());
    let forms = "[credential.any]\nsource = 'first-of'\ncredentials = ['secret']
        [env.app]\nfrom = ['secret']\nUSER = 'own'\nFILE = { credential = 'secret', format = 'json', as_file = true }";
    let sandbox = configured(approle(&vault.approle(json!({}))) + &secret(&path) + forms);
    for name in ["secret", "any"] {
        assert_eq!(sandbox.cmd(&format!("freshcred env {name} --format json")).run().json(), data);
    }
    let before = vault.count(&path);
    let run = sandbox
        .cmd("freshcred exec app -- sh -c")
        .arg("echo $USER $password [$token]; jq -c . $FILE")
        .run();
    run.success().stdout_is("own p\"w []\n{\"USER\":\"app\",\"password\":\"p\\\"w\"}\n");
    assert_eq!(vault.count(&path) - before, 1);
}

#[test]
fn a_later_set_wins_and_so_do_a_sets_own_keys_and_unset() {
    let sandbox = configured(format!(
        "{APPS}env.first = {{ from = ['prod'], KEY = 'first' }}\nenv.second = {{ from = ['staging'], unset = ['ONLY_*'] }}
         env.other = {{ OTHER = 'of-the-set' }}\nenv.text = {{ from = 'a variable' }}"
    ));
    for (sets, expected) in [
        ("first", json!({ "ADDRESS": "prod", "KEY": "first", "ONLY_PROD": "p" })),
        ("first second", json!({ "ADDRESS": "staging", "KEY": "of-staging" })),
        ("staging first", json!({ "ADDRESS": "prod", "KEY": "first", "ONLY_PROD": "p" })),
        ("other", json!({ "OTHER": "of-the-set" })),
        ("text", json!({ "from": "a variable" })),
    ] {
        assert_eq!(
            sandbox.cmd(&format!("freshcred env {sets} --format json")).run().json(),
            expected,
            "{sets}"
        );
    }
}

#[test]
fn an_outer_secret_that_is_overridden_goes_as_a_whole_and_another_stays() {
    let mut sandbox = configured(APPS);
    sandbox.set_env("KEY", "my-own");
    let show = "echo $ADDRESS $KEY [$ONLY_PROD] $OTHER $FRESHCRED_SETS";
    let nested = "freshcred exec other -- freshcred exec prod -- freshcred exec staging -- sh -c";
    sandbox.cmd(nested).arg(show).run().stdout_is("staging of-staging [] o other staging\n");
    let load = |sets| format!("eval \"$(freshcred env {sets})\"; ");
    let script =
        ["other", "prod", "staging"].map(load).concat() + show + "; " + &load("--switch") + show;
    sandbox.sh(&script).run().stdout_is("staging of-staging [] o other staging\nmy-own []\n");
}

#[test]
fn a_field_cannot_choose_which_programs_run_unless_the_set_says_so() {
    let app =
        "credential.app = { source = 'static', fields = { LD_PRELOAD = '/x.so', A = 'a' } }\n";
    let sandbox =
        configured(format!("{app}env.fine = {{ from = ['app'], unset = ['LD_PRELOAD'] }}"));
    sandbox.cmd("freshcred exec app -- true").run().code(125).stderr_has("`LD_PRELOAD`");
    sandbox.cmd("freshcred exec fine -- printenv A").run().success().stdout_is("a\n");
}

#[test]
fn a_restart_follows_keys_that_come_and_go() {
    let Some(vault) = lab::vault() else { return };
    let path = vault.kv2(json!({ "A": "a", "OLD": "old" }));
    let sandbox =
        configured(approle(&vault.approle(json!({}))) + &secret(&path) + "cache_for = '2s'");
    let script = "echo $A $OLD $NEW; touch started; [ -n \"$NEW\" ] || sleep 100";
    let run = sandbox.cmd("freshcred exec secret --restart -- sh -c").arg(script).spawn();
    eventually("it has started", || sandbox.path("started").exists());
    vault.write(&path, json!({ "data": { "A": "a", "NEW": "new" } }));
    run.wait().success().stdout_is("a old\na new\n");
}

#[test]
fn a_vault_login_as_a_set_means_refreshing() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = configured(approle(&vault.approle(json!({}))));
    let run = sandbox
        .cmd("freshcred exec vault --")
        .arg(sandbox.program("vault"))
        .arg("token")
        .arg("lookup")
        .run();
    run.success().stdout_has("auth/").stdout_lacks(&sandbox.get("vault"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_borrower_gets_only_the_fields_that_from_exports() {
    let sandbox = configured(format!("{APPS}env.lent = {{ from = ['prod'], unset = ['ONLY_*'] }}"));
    let lender = crate::lending::support::Lender::start(&sandbox, "lent");
    let script =
        "echo $KEY [$ONLY_PROD]; freshcred get prod --format json | jq -c '.fields | keys'";
    lender.borrow(&sandbox, script).run().stdout_is("of-prod []\n[\"ADDRESS\",\"KEY\"]\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_borrower_does_not_get_a_withheld_key_as_the_token() {
    let Some(vault) = lab::vault() else { return };
    let path = vault.kv2(json!({ "password": "withheld", "user": "app" }));
    let lent = "[env.lent]\nfrom = ['secret']\nunset = ['password']";
    let sandbox = configured(approle(&vault.approle(json!({}))) + &secret(&path) + lent);
    assert_eq!(sandbox.get("secret"), "withheld");
    let lender = crate::lending::support::Lender::start(&sandbox, "lent");
    let script = "freshcred get secret --format json | jq -c .fields";
    lender.borrow(&sandbox, script).run().stdout_is("{\"user\":\"app\"}\n");
}

#[test]
fn a_token_does_not_go_to_a_later_sets_server_whichever_has_from() {
    let (prod, lab) = ("VAULT_ADDR = 'https://prod.test'", "VAULT_ADDR = 'https://lab.test'");
    let sandbox = configured(format!(
        "credential.prod = {{ source = 'static', fields = {{ {prod}, VAULT_TOKEN = 't' }} }}
         credential.lab = {{ source = 'static', fields = {{ {lab} }} }}
         env.prod-set = {{ {prod}, VAULT_TOKEN = 't' }}\nenv.lab-set = {{ {lab} }}
         env.same = {{ {prod} }}\nenv.tunnel = {{ from = ['prod'], {lab} }}
         credential.address = {{ source = 'static', fields = {{ {prod} }} }}
         credential.token = {{ source = 'static', fields = {{ VAULT_TOKEN = 't' }} }}
         env.mixed = {{ from = ['address'], VAULT_TOKEN = 't' }}
         env.both.from = ['prod', 'lab']
         env.hide.unset = ['VAULT_ADDR']
         env.two.from = ['token', 'address']
         env.file.VAULT_TOKEN = {{ template = 't', as_file = true }}"
    ));
    let of = |sets: &str| sandbox.cmd(&format!("freshcred env {sets} --format json")).run().json();
    for first in ["prod", "prod-set", "mixed", "two", "address token"] {
        for other in ["lab", "lab-set"] {
            let only_address = json!({ "VAULT_ADDR": "https://lab.test" });
            assert_eq!(of(&format!("{first} {other}")), only_address, "{first} {other}");
            assert_eq!(of(&format!("{other} {first}"))["VAULT_TOKEN"], "t", "{other} {first}");
        }
        assert_eq!(of(&format!("{first} same"))["VAULT_TOKEN"], "t", "{first}");
    }
    for sets in ["both", "prod hide lab", "prod lab lab-set", "lab prod lab-set"] {
        assert_eq!(of(sets), json!({ "VAULT_ADDR": "https://lab.test" }), "{sets}");
    }
    assert_eq!(of("tunnel")["VAULT_TOKEN"], "t");
    #[cfg(target_os = "linux")]
    {
        let lender = crate::lending::support::Lender::start(&sandbox, "prod lab-set");
        let script = "freshcred get prod --field VAULT_TOKEN || echo [$VAULT_TOKEN]";
        lender.borrow(&sandbox, script).run().stdout_is("[]\n");
    }
    sandbox.cmd("freshcred exec file prod -- true").run().code(125).stderr_has("`VAULT_TOKEN`");
}

#[test]
fn any_three_sets_give_the_same_variables_whether_they_name_them_or_have_from() {
    let kinds = [
        "VAULT_ADDR = 'prod', VAULT_TOKEN = 'of-prod'",
        "VAULT_ADDR = 'prod'",
        "VAULT_ADDR = 'lab'",
        "VAULT_TOKEN = 'other'",
    ];
    let tables = kinds.iter().enumerate().map(|(kind, fields)| {
        format!(
            "credential.from{kind} = {{ source = 'static', fields = {{ {fields} }} }}
             env.named{kind} = {{ {fields} }}\n"
        )
    });
    let sandbox = configured(tables.collect::<String>());
    for order in 0..4 * 4 * 4 {
        let sets = |with_from: usize| {
            let form = |place: usize| ["named", "from"][with_from >> place & 1];
            [0, 1, 2].map(|place| format!("{}{}", form(place), order >> (2 * place) & 3)).join(" ")
        };
        let of =
            |sets: &str| sandbox.cmd(&format!("freshcred env {sets} --format json")).run().json();
        let expected = of(&sets(0));
        for sets in (1..8).map(sets) {
            // A variable that a later one replaces is never read, so its server is not known.
            let is_unknown = ["from2 named0 named1", "named2 from0 named1"].contains(&&*sets);
            let expected = if is_unknown { &json!({ "VAULT_ADDR": "prod" }) } else { &expected };
            assert_eq!(of(&sets), *expected, "{sets}");
        }
    }
}

#[test]
fn a_command_gets_values_in_its_variables_and_runs_again_when_they_change() {
    let sandbox = configured(
        "credential.login = { source = 'static', token = { file = '~/login' } }
         [credential.app]\nsource = 'command'\ncommand = ['store']\ncache_for = '1h'
         env = { STORE_TOKEN = { credential = 'login' }, PLAIN = 'plain' }",
    );
    let store = sandbox.script("store", "echo $PLAIN-$STORE_TOKEN");
    for (login, runs) in [("first", 1), ("first", 1), ("second", 2)] {
        sandbox.write("login", login);
        assert_eq!((sandbox.get("app"), store.runs()), (format!("plain-{login}"), runs));
    }
}

#[test]
fn the_prompt_gives_a_stored_secret_no_expiry() {
    let Some(vault) = lab::vault() else { return };
    let config = approle(&vault.approle(json!({}))) + &secret(&vault.kv2(json!({ "A": "a" })));
    let sandbox = configured(config + "cache_for = '1s'\n[env.app]\nT = { credential = 'secret' }");
    for set in ["app", "secret"] {
        let run = sandbox
            .cmd(&format!("freshcred exec {set} -- sh -c"))
            .arg("freshcred prompt; sleep 2; freshcred prompt");
        run.run().stdout_is(&format!("{set}\n{set}\n"));
    }
}
