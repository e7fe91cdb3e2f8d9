//! ECR, CodeArtifact and EKS.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::signature;
use super::state::{Failure, State};
use crate::http::{Request, Response};

const TOKEN_LIFE: i64 = 12 * 3600;

pub(super) fn ecr_token(state: &mut State, request: &Request) -> Result<Response, Failure> {
    signature::verify(state, request, "ecr")?;
    let target = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
    if request.header("x-amz-target") != Some(target)
        || request.header("content-type") != Some("application/x-amz-json-1.1")
    {
        return Err(Failure::new(400, "UnknownOperationException", "There is no such operation"));
    }
    let login = json!({
        "authorizationToken": STANDARD.encode(state.unique("AWS:ecr-password-")),
        "expiresAt": (state.now() + TOKEN_LIFE) as f64 + 0.25,
    });
    Ok(Response::json(200, json!({ "authorizationData": [login] })))
}

pub(super) fn codeartifact_token(
    state: &mut State,
    request: &Request,
) -> Result<Response, Failure> {
    signature::verify(state, request, "codeartifact")?;
    let life = request.query("duration").and_then(|text| text.parse().ok()).unwrap_or(TOKEN_LIFE);
    if request.query("domain").is_none() || !(900..=TOKEN_LIFE).contains(&life) {
        return Err(Failure::new(400, "ValidationException", "The domain or duration is wrong"));
    }
    let token = state.unique("codeartifact-token-");
    Ok(Response::json(
        200,
        json!({ "authorizationToken": token, "expiration": state.now() + life }),
    ))
}

pub(super) fn describe_cluster(state: &State, request: &Request) -> Result<Response, Failure> {
    signature::verify(state, request, "eks")?;
    let name = request.path().trim_start_matches("/clusters/");
    let Some((address, ca_pem)) = state.settings.clusters.get(name) else {
        return Err(Failure::new(404, "ResourceNotFoundException", "There is no such cluster"));
    };
    let cluster = json!({
        "name": name, "endpoint": address, "certificateAuthority": { "data": STANDARD.encode(ca_pem) },
    });
    Ok(Response::json(200, json!({ "cluster": cluster })))
}
