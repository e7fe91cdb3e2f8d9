//! Translates a call of Azure's kubelogin, where a person logs in.

use freshcred_core::Result;

use super::call::{Call, not_understood};
use super::draft::Credential;

const AKS_SERVER_ID: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";

/// kubelogin lets these win over its flags.
const OVERRIDES: &[&str] =
    &["AAD_LOGIN_METHOD", "AAD_SERVICE_PRINCIPAL_CLIENT_ID", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"];

/// The login, and the variables that would make the plugin act as somebody else.
pub(super) fn translate(mut call: Call) -> Result<(Credential, &'static [&'static str])> {
    let flow = match call.take(&["--login", "-l"]).as_deref() {
        None | Some("devicecode") => "device",
        Some("interactive") => "browser",
        Some(_) => return Err(not_understood("a --login other than devicecode or interactive")),
    };
    let overrides =
        if call.take_switch("--disable-environment-override") { &[] } else { OVERRIDES };
    let mut login = Credential::new("aks", "azure");
    login.set("tenant", &call.require(&["--tenant-id", "-t"])?);
    login.set("client_id", &call.require(&["--client-id"])?);
    match call.require(&["--server-id"])?.as_str() {
        AKS_SERVER_ID => login.set("scope", "aks"),
        other => login.set("scope", &format!("{other}/.default")),
    }
    login.set("flow", flow);

    let cloud = call.take(&["--environment", "-e"]).unwrap_or_default().to_lowercase();
    let authority = match cloud.as_str() {
        "" | "azurecloud" | "azurepublic" | "azurepubliccloud" => None,
        "azureusgovernment" | "azureusgovernmentcloud" => Some("https://login.microsoftonline.us"),
        "azurechinacloud" => Some("https://login.chinacloudapi.cn"),
        _ => return Err(not_understood("its --environment")),
    };
    if let Some(authority) = call.take(&["--authority-host"]).as_deref().or(authority) {
        login.set_address("authority", authority)?;
    }
    if let (Some(url), "browser") = (call.take(&["--redirect-url"]), flow) {
        login.set_address("redirect_url", &url)?;
    }
    login.session_folder = call.take(&["--cache-dir", "--token-cache-dir"]);
    call.ignore(&["--timeout", "-v", "--v"]);
    call.finish(&["get-token"])?;
    Ok((login, overrides))
}
