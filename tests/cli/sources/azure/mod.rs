//! `azure` and `azure-acr`, against doubles that Microsoft's own clients accept.

mod applications;
#[cfg(unix)]
mod chains;
#[cfg(unix)]
mod managed;
mod microsoft_clients;
#[cfg(unix)]
mod people;

use freshcred_testkit::azure::{self, APPLICATION, Azure, CLIENT, FEDERATION, TENANT};
use freshcred_testkit::http::Server;
use freshcred_testkit::{Sandbox, github, unix_now};
use serde_json::{Value, json};

use crate::support::*;

/// A machine and the cloud that it talks to.
struct World {
    sandbox: Sandbox,
    azure: Azure,
    /// Stands in for the metadata service in every test, so that none can reach a real one.
    metadata: Server,
}

impl World {
    fn new() -> Self {
        let (mut sandbox, azure) = (sandbox(), Azure::start());
        let metadata = Server::http(azure::managed_identity);
        sandbox.set_env("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url());
        sandbox.write("ca.pem", &azure.ca_pem);
        Self { sandbox, azure, metadata }
    }

    /// A credential named `entra`, for AKS. `more` says how it logs in, and may add other tables.
    fn entra(&self, more: &str) -> String {
        format!(
            "[credential.entra]
             source = 'azure'
             authority = '{}/'
             ca_file = '~/ca.pem'
             tenant = '{TENANT}'
             client_id = '{CLIENT}'
             scope = 'aks'
             {more}\n",
            self.azure.server.url(),
        )
    }

    fn configure(&self, more: &str) {
        self.sandbox.config(self.entra(more));
    }

    /// A credential named `acr`.
    fn registry(&self) -> String {
        format!(
            "[credential.acr]
             source = 'azure-acr'
             azure = 'entra'
             registry = '127.0.0.1:{}'
             ca_file = '~/ca.pem'\n",
            self.azure.server.port(),
        )
    }

    /// The verified claims of what `freshcred get ARGS` prints.
    #[track_caller]
    fn claims(&self, args: &str) -> Value {
        azure::verified(&self.sandbox.get(args))
    }

    /// Writes the application's certificate and key to `~/app.pem`.
    fn write_certificate(&self) {
        self.sandbox.write("app.pem", APPLICATION.1.pem() + &APPLICATION.0.private_key_pem());
    }

    /// Writes `~/token` as Kubernetes would, with this many seconds left.
    fn write_assertion(&self, subject: &str, left: i64) {
        let claims = json!({ "aud": FEDERATION, "sub": subject, "exp": unix_now() + left });
        self.sandbox.write("token", github::KEY.sign(&claims));
    }
}

/// A credential that has the identity of `entra`, for the resource `api://NAME`.
fn child(name: &str) -> String {
    format!(
        "[credential.{name}]\nsource = 'azure'\nazure = 'entra'\nscope = 'api://{name}/.default'\n"
    )
}
