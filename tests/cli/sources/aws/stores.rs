//! Secrets Manager and Parameter Store, against moto, which botocore fills.

use freshcred_testkit::{lab, programs};

use super::*;

#[test]
fn moto_serves_secrets_and_parameters_and_checks_our_signatures() {
    let Some(moto) = lab::moto().filter(|_| programs::python_with("botocore")) else { return };
    let (id, secret) = &moto.user;
    let mut config = format!(
        "[credential.me]\nsource = 'aws'\naccess_key_id = '{id}'\nsecret_access_key = {{ env = 'AWS_SECRET_ACCESS_KEY' }}
         region = 'eu-west-1'\nendpoints = {{ secretsmanager = '{0}', ssm = '{0}' }}\n",
        moto.url
    );
    for (name, source, setting) in [
        ("object", "secret", "name = 'app/db'"),
        ("earlier", "secret", "name = 'app/db'\nversion_stage = 'AWSPREVIOUS'"),
        ("binary", "secret", "name = 'binary'"),
        ("absent", "secret", "name = 'absent'"),
        ("one", "parameter", "name = '/app/db/password'"),
        ("all", "parameter", "path = '/app/'"),
        ("none", "parameter", "path = '/other'"),
        ("clash", "parameter", "path = '/clash'"),
    ] {
        config += &format!("[credential.{name}]\nsource = 'aws-{source}'\naws = 'me'\n{setting}\n");
    }
    let mut sandbox = configured(config);
    sandbox.set_env("AWS_SECRET_ACCESS_KEY", secret);
    let fill = format!(
        r#"import botocore.session
secrets, ssm = (botocore.session.Session().create_client(name, "eu-west-1", endpoint_url="{}", aws_access_key_id="{id}", aws_secret_access_key="x") for name in ("secretsmanager", "ssm"))
secrets.create_secret(Name="app/db", SecretString="plain text")
secrets.put_secret_value(SecretId="app/db", SecretString='{{"password": "p\\"w", "id": 123456789012345678901234567890, "list": [1], "none": null}}')
secrets.create_secret(Name="binary", SecretBinary=b"\xff\x00")
for name in ["app/db/password", "clash/a/b", "clash/a_b", *(f"app/K{{n}}" for n in range(24))]:
    ssm.put_parameter(Name="/" + name, Value=name, Type="SecureString")"#,
        moto.url
    );
    sandbox.cmd("python -c").arg(fill).run().success();
    moto.verify_signatures();

    let fields = |name| sandbox.cmd(&format!("freshcred env {name} --format json")).run();
    assert_eq!(
        fields("object").json(),
        json!({ "password": "p\"w", "id": "123456789012345678901234567890", "list": "[1]" })
    );
    assert_eq!(
        ["earlier", "binary", "one"].map(|name| sandbox.get(name)),
        ["plain text", "/wA=", "app/db/password"]
    );
    let all = fields("all").json();
    assert_eq!(
        (all.as_object().unwrap().len(), text(&all["db_password"])),
        (25, "app/db/password")
    );
    assert!(!is_on_disk(&sandbox, "app/K23"));
    fields("absent").code(REFUSED).stderr_has("ResourceNotFoundException");
    fields("none").code(REFUSED).stderr_has("no parameter below /other");
    fields("clash").code(CONFIG).stderr_has("`a_b`");
    sandbox
        .cmd("freshcred get one")
        .env("AWS_SECRET_ACCESS_KEY", "wrong")
        .run()
        .code(REFUSED)
        .stdout_is("");
}
