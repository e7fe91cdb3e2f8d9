//! `freshcred console`.

use freshcred_testkit::http::{Response, Server};

use super::*;

/// Answers `/federation`, and shows the query of a sign-in as its page.
fn sign_in_server() -> Server {
    Server::http(|request| match request.query("Action").as_deref() {
        Some("getSigninToken") => Response::json(200, json!({ "SigninToken": "sign+in" })),
        _ => Response::text(200, request.query("SigninToken").unwrap_or_default()),
    })
}

fn signed_in_as(machine: &Machine, server: &Server) -> String {
    let asked = server.requests().into_iter().rev().find_map(|request| request.query("Session"));
    let session: Value = serde_json::from_str(&asked.expect("a request")).expect("JSON");
    assert!(session["sessionKey"].is_string() && session["sessionToken"].is_string());
    machine.aws.principal(text(&session["sessionId"])).expect("live keys").arn
}

#[test]
fn the_link_is_for_the_credentials_role_or_user_and_its_region() {
    let server = sign_in_server();
    let endpoint = format!("endpoints.signin = '{}'\n", server.url());
    let machine = Machine::new(role("admin") + &endpoint + &keys("user") + &endpoint);
    for (name, who) in [("role", "assumed-role/admin/"), ("user", "federated-user/")] {
        let outcome = machine.run(&format!("console {name} --print -v"));
        outcome.stderr_lacks("sign%2Bin").stderr_lacks("sessionKey");
        let page = "https%3A%2F%2Fconsole.aws.amazon.com%2Fconsole%2Fhome%3Fregion%3Deu-west-1";
        let link = format!(
            "{}/federation?Action=login&Issuer=freshcred&Destination={page}&SigninToken=sign%2Bin",
            server.url()
        );
        assert_eq!(outcome.line(), link);
        assert!(signed_in_as(&machine, &server).contains(who));
    }
    assert_eq!((machine.aws.count("GetFederationToken"), machine.browser.tabs()), (1, 0));
}

#[test]
fn the_browsers_arguments_have_no_secret() {
    let server = sign_in_server();
    let machine = Machine::new(role("admin") + &format!("endpoints.signin = '{}'", server.url()));
    let console = machine.cmd("console role").spawn();
    let tab = machine.browser.tab(1);
    assert!(tab.query().is_none() && !tab.as_str().starts_with(server.url()));
    assert_eq!(machine.browser.visit(tab.join("/guess").unwrap().as_str()).0, 404);
    assert_eq!(machine.browser.log_in(&tab, ""), "sign+in");
    console.wait().success().stdout_is("").stderr_lacks("sign");
}

#[test]
fn no_failure_shows_the_keys() {
    for (status, code) in [(400, REFUSED), (200, UNAVAILABLE), (503, UNAVAILABLE)] {
        let server =
            Server::http(move |request| Response::text(status, format!("<p>{}", request.target)));
        let machine =
            Machine::new(role("admin") + &format!("endpoints.signin = '{}'", server.url()));
        machine.run("console role --print -v").code(code).stdout_is("").stderr_lacks("sessionKey");
    }
}
