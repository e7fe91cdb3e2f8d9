//! Terraform's and OpenTofu's host credentials.

use freshcred_core::{Result, Secret};
use serde_json::json;

/// A credentials helper's answer to `get`.
pub fn reply(token: Option<&Secret>) -> Result<Secret> {
    Ok(match token {
        Some(token) => {
            format!("{}\n", json!({ "token": crate::header_safe(token.expose().trim())? })).into()
        }
        None => "{}\n".into(),
    })
}

/// The variable in which Terraform looks for a normalized host's token. `None` for a host that it would
/// read back as another.
pub fn variable(host: &str) -> Option<String> {
    let name = host.replace('-', "__").replace('.', "_");
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c));
    (is_plain && name.replace("__", "-").replace('_', ".") == host)
        .then(|| format!("TF_TOKEN_{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gets_the_variable_that_terraform_reads() {
        let name = |text| variable(&crate::normalize_host(text)?);
        assert_eq!(name("Café.example.test:443").unwrap(), "TF_TOKEN_xn____caf__dma_example_test");
        assert_eq!(name("a-b.test:8443").unwrap(), "TF_TOKEN_a__b_test:8443");
        for text in
            ["a_b.test", "a.-b.test", "https://a.test", "me@a.test", "a.test/path", "[::1]", ""]
        {
            assert_eq!(name(text), None, "{text}");
        }
    }
}
