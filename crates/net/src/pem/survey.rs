//! Checks that the keys and certificates among a set of files match, before they are written.

use freshcred_core::{Error, Result};

use super::{BEGIN, CERTIFICATE, Certificate, PrivateKey, blocks};

/// The certificates that a server given these files would present. Files are names and contents;
/// whatever is not PEM, or is a key that cannot be read, is skipped.
pub fn leaves<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Vec<Certificate>> {
    let (mut certificates, mut keys) = (Vec::new(), Vec::new());
    for (name, content) in files {
        let in_file = |error: Error| error.context(format!("`{name}`"));
        let is_pem = content.trim_start().starts_with("-----")
            || content.contains(&format!("{BEGIN}{CERTIFICATE}"));
        if !is_pem {
            continue;
        }
        for block in blocks(content).map_err(in_file)? {
            if block.label == CERTIFICATE {
                let certificate = block.der().and_then(Certificate::from_der).map_err(in_file)?;
                certificates.push((name, certificate));
            } else {
                keys.extend(PrivateKey::of(&block).ok().map(|key| (name, key)));
            }
        }
    }

    let matchers: Vec<_> = keys.iter().map(|(name, key)| (name, key.matcher())).collect();
    let lone_key =
        matchers.iter().find(|(_, is_own)| !certificates.iter().any(|(_, one)| is_own(one)));
    let (paired, others): (Vec<_>, Vec<_>) =
        certificates.iter().partition(|(_, one)| matchers.iter().any(|(_, is_own)| is_own(one)));
    let lone_leaves: Vec<_> = others.into_iter().filter(|(name, one)| is_leaf(name, one)).collect();
    if let (Some((key, _)), Some((certificate, _))) = (lone_key, lone_leaves.first()) {
        let message =
            format!("the key in `{key}` does not match the certificate in `{certificate}`");
        return Err(Error::config(message).hint("replace both, as a pair"));
    }
    let leaves = if paired.is_empty() { lone_leaves } else { paired };
    Ok(leaves.into_iter().map(|(_, leaf)| leaf.clone()).collect())
}

/// `openssl req -x509` marks a server's own certificate as a CA, so only the file's name tells
/// whether a self-signed certificate is a leaf or a root.
fn is_leaf(file: &str, certificate: &Certificate) -> bool {
    let file = file.to_lowercase();
    let mut words = file.split(|c: char| !c.is_ascii_alphabetic());
    let names = ["ca", "cacert", "cabundle", "root", "rootca", "trust", "trusted", "truststore"];
    let is_for_trust = words.any(|word| names.contains(&word.strip_suffix('s').unwrap_or(word)));
    !certificate.is_authority || (certificate.is_root() && !is_for_trust)
}
