//! The Security Token Service.

use super::state::{Failure, Principal, State};
use super::{ACCOUNT, EXTERNAL_ID, WRONG_CODE, signature};
use crate::http::{Request, Response};
use crate::{github, rfc3339, unix_now};

const HOUR: i64 = 3600;

pub(super) fn answer(
    state: &mut State,
    request: &Request,
    action: &str,
) -> Result<Response, Failure> {
    let result = match action {
        "AssumeRole" => assume_role(state, request)?,
        "AssumeRoleWithWebIdentity" => assume_role_with_web_identity(state, request)?,
        "GetSessionToken" => get_session_token(state, request)?,
        "GetFederationToken" => get_federation_token(state, request)?,
        "GetCallerIdentity" => {
            let arn = signature::verify(state, request, "sts")?.principal.arn;
            let account = arn.split(':').nth(4).unwrap_or_default();
            format!("<Arn>{arn}</Arn><UserId>AIDA</UserId><Account>{account}</Account>")
        }
        _ => return Err(Failure::new(400, "InvalidAction", "There is no such action")),
    };
    let body = format!(
        "<{action}Response xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\">\
         <{action}Result>{result}</{action}Result></{action}Response>"
    );
    Ok(Response::text(200, body).header("Content-Type", "text/xml"))
}

fn assume_role(state: &mut State, request: &Request) -> Result<String, Failure> {
    let caller = signature::verify(state, request, "sts")?;
    let life = life(request, HOUR, if caller.session_token.is_some() { HOUR } else { 12 * HOUR })?;
    take_code(state, request)?;
    let principal = then(caller.principal, role(request)?.arn, request);
    let role = request.form("RoleArn").unwrap_or_default();
    let has_mfa = principal.steps.iter().any(|step| step.form("TokenCode").is_some());
    let has_external_id = request.form("ExternalId").as_deref() == Some(EXTERNAL_ID);
    let has_code = request.form("TokenCode").is_some();
    let conditions = [("mfa", has_mfa), ("recent", has_code), ("external", has_external_id)];
    if conditions.iter().any(|(word, is_met)| role.contains(word) && !is_met) {
        return Err(denied("The caller may not assume this role"));
    }
    Ok(role_session(state, principal, life))
}

fn assume_role_with_web_identity(state: &mut State, request: &Request) -> Result<String, Failure> {
    let token = request.form("WebIdentityToken").unwrap_or_default();
    let claims = github::KEY.verify(token.trim(), 0);
    let Some(claims) = claims.filter(|claims| claims["aud"] == "sts.amazonaws.com") else {
        return Err(Failure::new(400, "InvalidIdentityToken", "The token cannot be verified"));
    };
    if claims["exp"].as_i64() <= Some(unix_now()) {
        return Err(Failure::new(400, "ExpiredTokenException", "The token has expired"));
    }
    let caller = Principal::new(format!("job/{}", claims["sub"].as_str().unwrap_or_default()));
    let principal = then(caller, role(request)?.arn, request);
    Ok(role_session(state, principal, life(request, HOUR, 12 * HOUR)?))
}

fn get_session_token(state: &mut State, request: &Request) -> Result<String, Failure> {
    let caller = signature::verify(state, request, "sts")?;
    if caller.session_token.is_some() {
        return Err(denied("Only long-term keys can start a session"));
    }
    let (life, arn) = (life(request, 12 * HOUR, 36 * HOUR)?, caller.principal.arn.clone());
    take_code(state, request)?;
    Ok(credentials(state, then(caller.principal, arn, request), life))
}

fn get_federation_token(state: &mut State, request: &Request) -> Result<String, Failure> {
    let (caller, name) =
        (signature::verify(state, request, "sts")?, request.form("Name").unwrap_or_default());
    if caller.session_token.is_some() || !(2..=32).contains(&name.len()) {
        return Err(denied("Only long-term keys can federate, and under a short name"));
    }
    let principal =
        then(caller.principal, format!("arn:aws:sts::{ACCOUNT}:federated-user/{name}"), request);
    Ok(credentials(state, principal, life(request, 12 * HOUR, 36 * HOUR)?))
}

/// The principal `arn`, with `request` added to the chain that led to `caller`.
fn then(mut caller: Principal, arn: String, request: &Request) -> Principal {
    caller.steps.push(request.clone());
    Principal { arn, ..caller }
}

fn role(request: &Request) -> Result<Principal, Failure> {
    let (arn, session) = (request.form("RoleArn"), request.form("RoleSessionName"));
    let (arn, session) = (arn.unwrap_or_default(), session.unwrap_or_default());
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c);
    if !(2..=64).contains(&session.len()) || !session.chars().all(is_allowed) {
        return Err(Failure::new(400, "ValidationError", "The roleSessionName is not valid"));
    }
    match arn.split_once(":role/") {
        Some((start, name)) if !name.contains("denied") => {
            Ok(Principal::of_role(start.rsplit(':').next().unwrap_or(ACCOUNT), name, &session))
        }
        _ => Err(denied("The caller may not assume this role")),
    }
}

fn life(request: &Request, usual: i64, most: i64) -> Result<i64, Failure> {
    let asked = request.form("DurationSeconds").map_or(Ok(usual), |text| text.parse());
    asked.ok().filter(|life| (900..=most).contains(life)).ok_or_else(|| {
        Failure::new(400, "ValidationError", "The requested DurationSeconds is out of range")
    })
}

fn take_code(state: &mut State, request: &Request) -> Result<(), Failure> {
    let Some(serial) = request.form("SerialNumber") else { return Ok(()) };
    let code = request.form("TokenCode").unwrap_or_default();
    if code.len() != 6 || code == WRONG_CODE || !state.used_codes.insert(serial + &code) {
        return Err(denied("MultiFactorAuthentication failed with this code"));
    }
    Ok(())
}

fn role_session(state: &mut State, principal: Principal, life: i64) -> String {
    let user = format!("<Arn>{}</Arn><AssumedRoleId>AROA:session</AssumedRoleId>", principal.arn);
    format!("{}<AssumedRoleUser>{user}</AssumedRoleUser>", credentials(state, principal, life))
}

fn credentials(state: &mut State, principal: Principal, life: i64) -> String {
    let (key, expiry) = state.issue(principal, life);
    format!(
        "<Credentials><AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey>\
         <SessionToken>{}</SessionToken><Expiration>{}</Expiration></Credentials>",
        key.id,
        key.secret,
        key.session_token.unwrap_or_default(),
        rfc3339(expiry),
    )
}

fn denied(message: &str) -> Failure {
    Failure::new(403, "AccessDenied", message)
}
