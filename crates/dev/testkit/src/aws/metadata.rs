//! The endpoints that give a container or an instance the keys of its role.

use serde_json::json;

use super::state::{Principal, State};
use super::{ACCOUNT, CONTAINER_TOKEN};
use crate::http::{Request, Response};
use crate::rfc3339;

const INSTANCE_TOKEN: &str = "instance-token";

pub(super) fn container(state: &mut State, request: &Request) -> Response {
    match request.header("authorization") {
        Some(CONTAINER_TOKEN) => keys(state, "container"),
        _ => Response::empty(401),
    }
}

/// Only version 2, in which each request needs a token.
pub(super) fn instance(state: &mut State, request: &Request) -> Response {
    let asks_life = request.header("x-aws-ec2-metadata-token-ttl-seconds").is_some();
    match request.route() {
        ("PUT", "/latest/api/token") if asks_life => Response::text(200, INSTANCE_TOKEN),
        _ if request.header("x-aws-ec2-metadata-token") != Some(INSTANCE_TOKEN) => {
            Response::empty(401)
        }
        ("GET", "/latest/meta-data/iam/security-credentials/") => Response::text(200, "instance"),
        ("GET", "/latest/meta-data/iam/security-credentials/instance") => keys(state, "instance"),
        _ => Response::empty(404),
    }
}

fn keys(state: &mut State, role: &str) -> Response {
    let (key, expiry) = state.issue(Principal::of_role(ACCOUNT, role, "host"), 6 * 3600);
    let keys = json!({
        "Code": "Success", "AccessKeyId": key.id, "SecretAccessKey": key.secret,
        "Token": key.session_token, "Expiration": rfc3339(expiry),
    });
    Response::json(200, keys)
}
