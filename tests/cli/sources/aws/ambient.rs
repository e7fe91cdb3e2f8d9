//! The roles of a container and of an instance.

use super::*;

fn on_aws(config: &str) -> Machine {
    let mut machine = Machine::new(config);
    machine.aws.serve_metadata(&mut machine.sandbox);
    machine
}

fn ambient(kind: &str) -> String {
    format!("[credential.{kind}]\nsource = 'aws'\nambient = '{kind}'\n")
}

#[test]
fn a_container_and_an_instance_get_their_roles_once_and_past_any_proxy() {
    let mut machine = on_aws(&(ambient("container") + &ambient("instance")));
    let proxy = Aws::start();
    machine.sandbox.set_env("HTTP_PROXY", proxy.server.url());
    for kind in ["container", "instance"].repeat(2) {
        assert!(machine.principal(kind).arn.contains(&format!("assumed-role/{kind}/")));
    }
    assert_eq!((machine.aws.count("Container"), machine.aws.count("Instance")), (1, 3));
    assert_eq!(proxy.server.connections(), 0);
}

#[test]
fn a_pods_token_file_wins_and_may_end_in_a_newline() {
    let machine = on_aws(&ambient("container"));
    let get = |token: &str| {
        let file = machine.sandbox.write("token", format!("{token}\n"));
        let get = machine.cmd("get container --format aws");
        get.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file).run()
    };
    get("wrong-token").code(UNAVAILABLE).stderr_has("has a role").stderr_lacks("wrong-token");
    machine.principal_in(&get(aws::CONTAINER_TOKEN));
}

#[test]
fn no_metadata_address_is_asked_unless_the_config_says_so() {
    let config = [of_profile("empty"), of_profile("missing"), of_profile("default")].concat();
    let machine = on_aws(&(config + &child("eks", "empty") + &keys("keys")));
    machine.sandbox.write(".aws/config", "[profile empty]\nregion = eu-west-1\n");
    machine.run("get empty").code(CONFIG).stderr_has("use `ambient`");
    machine.run("get eks").code(CONFIG);
    machine.run("get missing").code(CONFIG).stderr_has("no profile `missing`");
    machine.run("get default").code(CONFIG).stderr_has("no profile `default`");
    machine.principal("keys");
    machine.run("status").success();
    machine.run("doctor --online");
    assert_eq!(machine.aws.server.connections(), 0);

    machine.sandbox.config(ambient("instance"));
    let disabled = machine.cmd("get instance").env("AWS_EC2_METADATA_DISABLED", "true");
    disabled.run().code(CONFIG).stderr_has("AWS_EC2_METADATA_DISABLED");
    assert_eq!(machine.aws.server.connections(), 0);
}
