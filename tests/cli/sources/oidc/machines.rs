//! Client credentials, which need nobody.

use super::*;

fn machine(provider: &Provider, client: &str, settings: &str) -> Sandbox {
    let own =
        sso(provider.issuer(), client) + "flow = 'client-credentials'\nca_file = '~/ca.pem'\n";
    let sandbox = configured(own + settings);
    sandbox.write("ca.pem", &provider.ca_pem);
    sandbox
}

#[test]
fn a_secret_is_sent_in_the_way_that_the_client_is_registered_for() {
    for client in ["basic", "post"] {
        let Some(provider) = lab::provider(HOUR) else { return };
        let settings = format!("client_secret = '{}'\nclient_auth = '{client}'", Provider::SECRET);
        let sandbox = machine(&provider, client, &settings);
        let token = sandbox.get("sso");
        assert_eq!(sandbox.get("sso"), token);
        let [request] = &provider.grants("client_credentials")[..] else {
            panic!("not one request")
        };
        assert_eq!(request.form("client_secret").is_some(), client == "post");
        assert!(sandbox.status("sso")["next_login"].is_null());

        sandbox.cmd("freshcred revoke sso").run().success().silent().stdout_is("");
        let revoked: Vec<_> =
            provider.relay.requests().iter().filter_map(|sent| sent.form("token")).collect();
        assert_eq!(revoked, [token]);
    }
}

#[test]
fn a_wrong_secret_is_a_refusal() {
    let Some(provider) = lab::provider(HOUR) else { return };
    let sandbox = machine(&provider, "basic", "client_secret = 'not-the-one'");
    for _ in 0..2 {
        let outcome = sandbox.cmd("freshcred get sso").run();
        outcome.code(REFUSED).stderr_has("invalid_client").stderr_lacks("not-the-one");
    }
    // The first call sends it once each way, and the second not at all.
    let sent = provider.grants("client_credentials");
    let is_posted: Vec<_> = sent.iter().map(|one| one.form("client_secret").is_some()).collect();
    assert_eq!(is_posted, [false, true]);
}

#[test]
fn each_request_gets_a_new_assertion() {
    let Some(provider) = lab::provider(HOUR) else { return };
    let settings = format!(
        "client_assertion = {{ credential = 'proof' }}
         [credential.proof]
         source = 'jwt'
         key_file = '~/key.pem'
         claims = {{ iss = 'signed', sub = 'signed', aud = '{}' }}",
        provider.issuer()
    );
    let sandbox = machine(&provider, "signed", &settings);
    sandbox.write("key.pem", provider.client_key.private_key_pem());
    // The provider refuses a `jti` that it has seen.
    assert_ne!(sandbox.get("sso"), sandbox.get("sso --refresh"));
    sandbox.cmd("freshcred revoke sso").run().success().silent();
    assert!(sandbox.files("record").is_empty());
}
