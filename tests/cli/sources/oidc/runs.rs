//! A person's login in a running command's variables.

use freshcred_testkit::eventually;

use super::*;
use crate::keepalive::exec::{WAIT, read_when_written};

const SET: &str = "[env.run]\nTOKEN = { credential = 'sso' }\n";

/// Some providers, GitLab for one, end the old access token at a refresh.
#[test]
fn an_opaque_token_that_a_run_holds_is_not_refreshed_early() {
    let Some(laptop) = Laptop::new(HOUR, "") else { return };
    let Laptop { sandbox, .. } = &laptop;
    laptop.configure(&format!("use = 'access-token'\n{SET}"));
    laptop.log_in("alice");
    let script = format!("echo $TOKEN >token; {WAIT}");
    let run = alone(sandbox, "exec run -- sh -c").arg(script).spawn();
    let token = read_when_written(sandbox, "token");

    // An issue time long ago makes the refresh due, and leaves the whole hour to the test.
    let path = &sandbox.files("entry")[..];
    let path = path.iter().find(|path| path.to_string_lossy().contains("/sso/")).unwrap();
    sandbox.change_cached(path, |entry| {
        entry["held"]["issued_at"] =
            (entry["held"]["issued_at"].as_i64().unwrap() - 36_000_000).into();
    });
    assert_eq!(sandbox.status("sso")["state"], "due");

    assert_eq!(sandbox.get("sso"), token);
    eventually("the worker has finished", || sandbox.read_cached(path)["claimed_at"].is_null());
    assert_eq!((sandbox.get("sso"), laptop.refreshes()), (token, 0));
    sandbox.write("go", "");
    run.wait();
}
