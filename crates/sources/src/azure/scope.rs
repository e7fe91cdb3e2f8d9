//! Short names for the scopes of Azure's own services.

use freshcred_core::Result;
use freshcred_core::config::Table;
use freshcred_net::http::Address;

/// Ends a scope that asks for all that the client may do with a resource.
pub(super) const DEFAULT_SUFFIX: &str = "/.default";

/// Each cloud's login server, and the domains of its Resource Manager and its databases.
const CLOUDS: [(&str, &str, &str); 4] = [
    ("https://login.microsoftonline.com", "azure.com", "windows.net"),
    ("https://login.microsoftonline.us", "usgovcloudapi.net", "usgovcloudapi.net"),
    ("https://login.partner.microsoftonline.cn", "chinacloudapi.cn", "chinacloudapi.cn"),
    ("https://login.chinacloudapi.cn", "chinacloudapi.cn", "chinacloudapi.cn"),
];

/// The scope that a short name stands for in the cloud of `authority`. Other text stays as it is.
pub(super) fn expand(table: &Table, scope: &str, authority: &Address) -> Result<String> {
    if scope.trim().is_empty() {
        return Err(table.error("`scope` is empty").hint("name a service, such as \"aks\""));
    }
    full_scope(scope.trim(), authority.as_str()).ok_or_else(|| {
        table
            .error(format!("the scope `{scope}` is not known for the cloud of {authority}"))
            .hint("write it in full, as `scope = \"https://RESOURCE/.default\"`")
    })
}

fn full_scope(scope: &str, authority: &str) -> Option<String> {
    let cloud = CLOUDS.iter().find(|(own, ..)| *own == authority);
    let resource = match scope {
        "arm" => &format!("https://management.{}", cloud?.1),
        "database" => &format!("https://ossrdbms-aad.database.{}", cloud?.2),
        "aks" => "6dae42f8-4368-4678-94ff-3960e28e3630",
        "acr" => "https://containerregistry.azure.net",
        "devops" => "499b84ac-1321-427f-aa17-267ca6975798",
        other => return Some(other.to_owned()),
    };
    Some(format!("{resource}{DEFAULT_SUFFIX}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_follows_the_cloud_and_is_never_guessed() {
        let government = |scope| full_scope(scope, "https://login.microsoftonline.us").unwrap();
        assert_eq!(government("arm"), "https://management.usgovcloudapi.net/.default");
        assert_eq!(
            government("database"),
            "https://ossrdbms-aad.database.usgovcloudapi.net/.default"
        );
        assert_eq!(government("api://app/read"), "api://app/read");
        assert_eq!(full_scope("arm", "https://login.example.com"), None);
        assert_eq!(full_scope("aks", "https://login.example.com"), Some(government("aks")));
    }
}
