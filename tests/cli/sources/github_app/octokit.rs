//! GitHub's own client against the double, which shows that the double speaks as GitHub's clients expect.

use freshcred_testkit::github_app::CLIENT_ID;
use freshcred_testkit::programs;

use super::{revoked, start};
use crate::support::*;

const CLIENT: &str = r#"
    const [folder, baseUrl, appId] = process.argv.slice(1);
    const require = (await import("node:module")).createRequire(folder);
    const { createAppAuth } = await import(require.resolve("@octokit/auth-app"));
    const { request: plain } = await import(require.resolve("@octokit/request"));
    const privateKey = require("node:fs").readFileSync("app.pem", "utf8");
    const request = plain.defaults({ baseUrl });
    const auth = createAppAuth({ appId, privateKey, request });
    const found = await auth.hook(request, "GET /users/{username}/installation", { username: "acme" });
    if (process.env.LOOK_UP_ONLY) process.exit(0);
    const { token } = await auth({
        type: "installation", installationId: found.data.id,
        repositoryNames: ["web"], permissions: { contents: "read" },
    });
    const headers = { authorization: `token ${token}` };
    await request("GET /installation/repositories", { headers });
    await request("DELETE /installation/token", { headers });
"#;

#[test]
fn octokit_works_with_the_double_and_sends_the_same_requests() {
    let Some(folder) = programs::npm_package("@octokit/auth-app") else { return };
    let (github, sandbox) =
        start("owner = 'acme'\nrepositories = ['web']\npermissions = { contents = 'read' }");
    let octokit = || {
        let node = sandbox.cmd("node --input-type=module --eval").arg(CLIENT);
        node.arg(&folder).arg(github.address()).arg(CLIENT_ID)
    };
    octokit().run().success();
    sandbox.get("app");
    sandbox.cmd("freshcred revoke app").run().success();
    assert_eq!(revoked(&github), [true, true]);
    let requests = github.server.requests();
    let requests: Vec<_> = requests.iter().map(|one| (one.route(), one.json())).collect();
    assert_eq!(requests[..4], requests[4..]);

    github.state().skew = 7200;
    octokit().env("LOOK_UP_ONLY", "1").run().success().stderr_has("system time are different");
}
