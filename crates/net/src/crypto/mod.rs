//! The algorithms of TLS and of signing: ring's, and from RustCrypto those that Go has and ring lacks.

mod ecdsa;
mod key_exchange;
mod keys;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

pub(crate) use self::keys::signing_key;

/// The next step for a key that [`signing_key`] does not take.
pub(crate) const USE_A_SUPPORTED_KEY: &str =
    "use RSA of 2048 to 4096 bits, P-256, P-384, P-521 or Ed25519";

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; Cargo.toml says why it is used"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = rustls::crypto::ring::default_provider();
        provider.kx_groups.push(&key_exchange::P521);
        provider.signature_verification_algorithms =
            ecdsa::added_to(provider.signature_verification_algorithms);
        Arc::new(provider)
    });
    Arc::clone(&PROVIDER)
}
