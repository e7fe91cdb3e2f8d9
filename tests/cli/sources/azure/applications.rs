//! An application's own logins.

use freshcred_testkit::azure::{AKS, PIPELINE_TOKEN, SECRET, TRUSTED_SUBJECT};
use freshcred_testkit::http::Response;
use freshcred_testkit::{Ca, RsaKey};

use super::*;

const GRANT: &str = "client_credentials";

#[test]
fn a_secret_serves_every_scope_and_no_metadata_address_is_asked() {
    let world = World::new();
    world.configure(&format!("client_secret = '{SECRET}'\n{}", child("db")));
    assert_eq!(world.claims("entra")["aud"], AKS);
    assert_eq!(world.claims("db")["aud"], "api://db");
    assert_eq!(world.claims("db"), world.claims("db"));
    assert_eq!(world.azure.server.requests().len(), 2);
    let run = |args| world.sandbox.cmd(args).run();
    run("freshcred status").stdout_has(&format!("application {CLIENT}"));
    run("freshcred doctor --online").stdout_has(&format!("{} answers", world.azure.server.url()));

    // Neither a failed login nor a missing way to log in falls through to the machine's identity.
    world.configure("client_secret = 'not-the-secret'");
    run("freshcred get entra").code(REFUSED);
    world.configure("client_secret = { env = 'UNSET' }");
    run("freshcred get entra").code(CONFIG);
    world.configure("managed_identity = false");
    run("freshcred get entra").code(CONFIG).stderr_has("no setting says how to log in");
    assert_eq!(world.metadata.connections(), 0);
}

#[test]
fn a_refused_secret_is_sent_once_whatever_the_scope() {
    let world = World::new();
    world.configure(&format!("client_secret = 'the-id-of-the-secret'\n{}", child("db")));
    for name in ["entra", "db", "db --scope other"] {
        let outcome = world.sandbox.cmd(&format!("freshcred get {name}")).run();
        outcome.code(REFUSED).stderr_has("use the secret's value").stderr_has("not sent again");
        outcome.stderr_has("AADSTS7000215").stderr_has("trace-1").stderr_lacks("the-id-of");
    }
    assert_eq!(world.azure.grants(GRANT).len(), 1);
}

#[test]
fn a_gateways_page_may_hide_a_refusal_so_the_secret_is_not_sent_again() {
    let (world, gateway) = (World::new(), Server::http(|_| Response::text(403, "<html>")));
    let config = world.entra(&format!("client_secret = '{SECRET}'\n{}", child("db")));
    world.sandbox.config(config.replace(world.azure.server.url(), gateway.url()));
    for name in ["entra", "db"] {
        let outcome = world.sandbox.cmd("freshcred get").arg(name).run();
        outcome.code(REFUSED).stderr_has("not the issuer's own").stderr_has("not sent again");
    }
    assert_eq!(gateway.requests().len(), 1);
}

#[test]
fn a_wrong_scope_throttling_and_passing_faults_do_not_count_against_the_secret() {
    let world = World::new();
    let typo = "[credential.typo]\nsource = 'azure'\nazure = 'entra'\nscope = 'ask'";
    world.configure(&format!("client_secret = '{SECRET}'\n{typo}"));
    for _ in 0..2 {
        let outcome = world.sandbox.cmd("freshcred get typo").run();
        outcome.code(REFUSED).stderr_has("the scope is not valid").stderr_has("RESOURCE/.default");
    }
    assert_eq!(world.azure.grants(GRANT).len(), 1);
    world.azure.state().faults = vec![90055];
    world.claims("entra");
    world.azure.state().faults = vec![90033; 3];
    world.sandbox.cmd("freshcred get entra --refresh").run().code(UNAVAILABLE);
    world.azure.state().faults.clear();
    world.claims("entra --scope other --refresh");
}

#[test]
fn a_certificate_signs_the_assertion() {
    let world = World::new();
    world.write_certificate();
    world.configure("certificate = '~/app.pem'");
    assert_eq!(world.claims("entra")["oid"], CLIENT);

    let other = RsaKey::generate("other");
    world.sandbox.write("cert.pem", other.certificate().pem());
    world.sandbox.write("key.pem", other.private_key_pem());
    world.configure("certificate = '~/cert.pem'\nprivate_key = '~/key.pem'");
    let get = || world.sandbox.cmd("freshcred get entra").run();
    get().code(REFUSED).stderr_has("upload this certificate");

    let elliptic = Ca::generate().issue(&["app"]);
    world.sandbox.write("cert.pem", elliptic.certificate);
    get().code(CONFIG).stderr_has("does not match");
    world.sandbox.write("key.pem", elliptic.private_key);
    get().code(CONFIG).stderr_has("not an RSA key");
    assert_eq!(world.azure.grants(GRANT).len(), 2);
}

#[test]
fn a_pods_token_file_is_read_anew_and_a_stale_one_is_no_refusal() {
    let mut world = World::new();
    world.sandbox.set_env("AZURE_FEDERATED_TOKEN_FILE", world.sandbox.path("token"));
    world.configure("assertion = { file = '${env:AZURE_FEDERATED_TOKEN_FILE}' }");
    let get = || world.sandbox.cmd("freshcred get entra").run();
    world.write_assertion("somebody-else", 600);
    get().code(REFUSED).stderr_has("no federated credential has the assertion's subject");
    world.write_assertion(TRUSTED_SUBJECT, -60);
    get().code(UNAVAILABLE).stderr_has("the assertion has expired");

    world.write_assertion(TRUSTED_SUBJECT, 600);
    let first = world.claims("entra --refresh");
    world.write_assertion(TRUSTED_SUBJECT, 900);
    assert_eq!(world.claims("entra"), first);
}

#[test]
fn each_job_of_azure_pipelines_gets_its_own_token() {
    let world = World::new();
    world.configure(&format!("service_connection = '{TRUSTED_SUBJECT}'"));
    let get = |job: &str, token| {
        let url = format!("{}/pipelines/oidctoken?job={job}", world.azure.server.url());
        let command = world.sandbox.cmd("freshcred get entra").env("SYSTEM_OIDCREQUESTURI", url);
        command.env("SYSTEM_ACCESSTOKEN", token).run()
    };
    let first = get("1", PIPELINE_TOKEN).line();
    assert_eq!(azure::verified(&first)["aud"], AKS);
    assert_eq!(get("1", PIPELINE_TOKEN).line(), first);
    assert_ne!(get("2", PIPELINE_TOKEN).line(), first);
    get("3", "another-token").code(REFUSED).stderr_has("`service_connection`");
    get("3", "").code(CONFIG).stderr_has("SYSTEM_ACCESSTOKEN");
}

#[test]
fn mistakes_in_the_settings_are_named() {
    let world = World::new();
    let good = world.entra(&format!("client_secret = '{SECRET}'"));
    let foreign = "[credential.entra]\nsource = 'azure'\nazure = 'other'
        [credential.other]\nsource = 'static'\ntoken = 'x'";
    for (config, code, message) in [
        (good.replace(TENANT, "nobody.test"), REFUSED, "no such tenant"),
        (good.replace(CLIENT, "unknown"), REFUSED, "no such application"),
        (good.clone() + "flow = 'device'", CONFIG, "two ways to log in"),
        (good.replace("scope = 'aks'", ""), CONFIG, "`arm` is not known for the cloud"),
        (foreign.to_owned(), CONFIG, "not azure"),
    ] {
        world.sandbox.config(config);
        world.sandbox.cmd("freshcred get entra").run().code(code).stderr_has(message);
    }
}
