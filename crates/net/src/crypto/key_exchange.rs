//! Key exchange on P-521. A TLS 1.2 server uses a P-521 certificate only if the client offers this.

use p521::elliptic_curve::sec1::ToSec1Point as _;
use p521::elliptic_curve::zeroize::Zeroizing;
use p521::{PublicKey, SecretKey};
use ring::rand::{SecureRandom as _, SystemRandom};
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

/// The first byte of a point that has both coordinates, the only form that TLS allows.
const UNCOMPRESSED: u8 = 4;

#[derive(Debug)]
pub(super) struct P521;

struct Exchange {
    secret: SecretKey,
    public: Vec<u8>,
}

impl SupportedKxGroup for P521 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut bytes = Zeroizing::new([0; 66]);
        SystemRandom::new().fill(&mut *bytes).map_err(|_| Error::FailedToGetRandomBytes)?;
        // Leaves 521 bits. The chance that they are not a valid key is below 2^-260.
        bytes[0] &= 1;
        let secret = SecretKey::from_slice(&*bytes).map_err(|_| Error::FailedToGetRandomBytes)?;
        let public = secret.public_key().to_sec1_point(false).as_bytes().to_vec();
        Ok(Box::new(Exchange { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        match (peer.first(), PublicKey::from_sec1_bytes(peer)) {
            (Some(&UNCOMPRESSED), Ok(peer)) => {
                Ok(self.secret.diffie_hellman(&peer).raw_secret_bytes().as_slice().into())
            }
            _ => Err(PeerMisbehaved::InvalidKeyShare.into()),
        }
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
