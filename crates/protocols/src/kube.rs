//! Kubernetes exec plugins: the request in a variable, and the ExecCredential in reply.

use freshcred_core::config::{Key, Shape};
use freshcred_core::{Error, Fields, Result, Secret, Timestamp};
use serde_json::{Value, json};

pub const EXEC_INFO: &str = "KUBERNETES_EXEC_INFO";

/// JSON pointers to the claims that change with each of a pod's projected tokens, beyond the usual.
pub const CHANGING_CLAIMS: &[&str] = &["/kubernetes.io/warnafter"];

/// What every ExecCredential's `apiVersion` begins with.
pub const GROUP: &str = "client.authentication.k8s.io/";

/// Names in `renewal_data` for a wrapped plugin's own `apiVersion`, and for its own expiry if the
/// reply is not cached.
pub const PLUGIN_VERSION: &str = "api_version";
pub const PLUGIN_EXPIRY: &str = "expiry";

/// The keys of a credential's `kube` table.
pub const CLUSTER_KEYS: &[Key] = &[
    Key::new(
        "server",
        Shape::Text,
        "The API server's URL. Default: the one that the source reports.",
    ),
    Key::new(
        "ca_file",
        Shape::Text,
        "A file with the API server's CA. Default: the system's roots.",
    ),
    Key::new("namespace", Shape::Text, "The context's namespace."),
    Key::new("tls_server_name", Shape::Text, "The name to expect in the server's certificate."),
    Key::new("proxy", Shape::Text, "The proxy through which to reach the server."),
];

/// What the client says about the call.
pub struct ExecInfo {
    api_version: String,
    /// `Some(false)` when the client keeps the terminal to itself.
    pub interactive: Option<bool>,
    /// `Null` without `provideClusterInfo`.
    pub cluster: Value,
}

impl ExecInfo {
    pub fn parse(variable: Option<&str>) -> Result<Self> {
        // Old v1beta1 clients set no variable at all.
        let Some(text) = variable else {
            return Ok(Self {
                api_version: format!("{GROUP}v1beta1"),
                interactive: None,
                cluster: Value::Null,
            });
        };
        let hint = "kubectl sets it; when you run this by hand, leave it unset";
        let mut info: Value = serde_json::from_str(text)
            .map_err(|_| Error::usage(format!("{EXEC_INFO} is not JSON")).hint(hint))?;
        let api_version = info["apiVersion"].as_str().unwrap_or_default().to_owned();
        if !matches!(api_version.strip_prefix(GROUP), Some("v1" | "v1beta1")) {
            let error = Error::usage(format!(
                "{EXEC_INFO} asks for the unknown apiVersion `{api_version}`"
            ));
            return Err(error.hint(format!("use {GROUP}v1 in the kubeconfig")));
        }
        let cluster = info.pointer_mut("/spec/cluster").map(Value::take).unwrap_or_default();
        Ok(Self { api_version, interactive: info["spec"]["interactive"].as_bool(), cluster })
    }

    /// Has the reply use `version`, for a client that has not said which one it wants.
    pub fn assume_version(&mut self, version: &str) {
        version.clone_into(&mut self.api_version);
    }

    /// The same request, for a plugin that must not prompt.
    pub fn without_person(variable: &str) -> String {
        let Ok(mut info) = serde_json::from_str::<Value>(variable) else {
            return variable.to_owned();
        };
        match info.pointer_mut("/spec/interactive").filter(|interactive| **interactive == true) {
            Some(interactive) => *interactive = false.into(),
            None => return variable.to_owned(),
        }
        info.to_string()
    }

    /// Everything about the cluster that a plugin could base its answer on.
    pub fn cluster_identity(&self) -> String {
        self.cluster.to_string()
    }

    /// Absent fields are left out: clients fail on `null` and on empty text.
    pub fn reply(&self, fields: &Fields, return_at: Option<Timestamp>) -> Result<Secret> {
        let mut status = json!({});
        if let (Some(certificate), Some(key)) =
            (fields.get(Fields::CERTIFICATE), fields.get(Fields::PRIVATE_KEY))
        {
            status["clientCertificateData"] = certificate.expose().into();
            status["clientKeyData"] = key.expose().into();
        }
        match fields.expose(Fields::TOKEN).trim() {
            "" if status["clientKeyData"].is_null() => {
                let error =
                    Error::config("it has neither a `token` nor a `certificate` and `private_key`");
                return Err(error.hint("name the token's field with `token_field` or `fields`"));
            }
            "" => {}
            token => status["token"] = crate::header_safe(token)?.into(),
        }
        if let Some(time) = return_at {
            status["expirationTimestamp"] = time.to_string().into();
        }
        Ok(format!(
            "{}\n",
            json!({ "apiVersion": self.api_version, "kind": "ExecCredential", "status": status })
        )
        .into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reply_echoes_the_version_and_omits_what_is_absent() {
        let info =
            ExecInfo::parse(Some(r#"{"apiVersion":"client.authentication.k8s.io/v1","spec":{}}"#))
                .unwrap();
        assert_eq!(
            info.reply(&Fields::token("t"), None).unwrap().expose(),
            "{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\"t\"}}\n"
        );
        assert!(info.reply(&Fields::token("a\nb"), None).is_err());
    }
}
