//! The metadata server of a machine that runs as [`ROBOT`].

use serde_json::json;

use super::{CLOUD_PLATFORM, ROBOT, State};
use crate::http::{Request, Response};

pub(super) fn answer(state: &State, request: &Request) -> Response {
    let is_direct = request.header("x-forwarded-for").is_none();
    let response = match request.header("metadata-flavor") {
        Some("Google") if is_direct => read(state, request).unwrap_or(Response::empty(404)),
        _ => Response::text(403, "Missing Metadata-Flavor:Google header."),
    };
    response.header("Metadata-Flavor", "Google")
}

fn read(state: &State, request: &Request) -> Option<Response> {
    let text = |body: &str| Response::text(200, body).header("Content-Type", "application/text");
    let rest = request.path().strip_prefix("/computeMetadata/v1/instance/service-accounts/")?;
    let (_, what) =
        rest.split_once('/').filter(|(account, _)| matches!(*account, "default" | ROBOT))?;
    Some(match what {
        "" => Response::json(200, json!({ "email": ROBOT, "scopes": [CLOUD_PLATFORM] })),
        "email" => text(ROBOT),
        "token" => {
            let scopes = request.query("scopes").unwrap_or_else(|| CLOUD_PLATFORM.into());
            let token = state.access_token(ROBOT, scopes.split(','), state.life);
            Response::json(200, json!({ "access_token": token, "expires_in": state.life }))
        }
        "identity" => {
            let claims = match request.query("format").as_deref() {
                Some("full") => {
                    json!({ "email": ROBOT, "google": { "compute_engine": { "instance_id": "1" } } })
                }
                _ => json!({}),
            };
            text(&state.id_token(&request.query("audience")?, claims))
        }
        _ => return None,
    })
}
