//! What Go's TLS has and ring lacks, from RustCrypto: the curve P-521, and ECDSA over SHA-512.

use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{self, SHA256, SHA384, SHA512};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::SignatureScheme::{
    ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512,
};
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, KeyProvider, SharedSecret, SupportedKxGroup,
};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureAlgorithm, SignatureScheme};

/// The additions come last, so ring does whatever it can. rustls wants static lists: call this once.
pub fn add_to(mut provider: CryptoProvider) -> CryptoProvider {
    let algorithms = &mut provider.signature_verification_algorithms;
    let added: [&dyn SignatureVerificationAlgorithm; _] = [
        &P521_SHA256,
        &P521_SHA384,
        &P521_SHA512,
        &P256_SHA512,
        &P384_SHA512,
    ];
    algorithms.all = [algorithms.all, &added].concat().leak();

    // TLS 1.3 uses a scheme's first algorithm. In TLS 1.2 a scheme fixes the hash, but not the curve.
    let mut schemes = algorithms.mapping.to_vec();
    schemes.push((ECDSA_NISTP521_SHA512, &[]));
    for (scheme, known) in &mut schemes {
        let added: &[&dyn SignatureVerificationAlgorithm] = match *scheme {
            ECDSA_NISTP256_SHA256 => &[&P521_SHA256],
            ECDSA_NISTP384_SHA384 => &[&P521_SHA384],
            ECDSA_NISTP521_SHA512 => &[&P521_SHA512, &P256_SHA512, &P384_SHA512],
            _ => &[],
        };
        *known = [known, added].concat().leak();
    }
    algorithms.mapping = schemes.leak();

    provider.kx_groups.push(&P521Group);
    provider.key_provider = Box::leak(Box::new(Keys(provider.key_provider)));
    provider
}

type Verify = fn(key: &[u8], hash: &[u8], signature: &[u8]) -> p521::ecdsa::signature::Result<()>;

#[derive(Debug)]
struct Ecdsa {
    curve_id: AlgorithmIdentifier,
    hash_id: AlgorithmIdentifier,
    hash: &'static digest::Algorithm,
    verify: Verify,
}

macro_rules! ecdsa {
    ($curve:ident, $curve_id:ident, $hash:ident, $hash_id:ident) => {
        Ecdsa {
            curve_id: alg_id::$curve_id,
            hash_id: alg_id::$hash_id,
            hash: &$hash,
            verify: |key, hash, signature| {
                let signature = $curve::ecdsa::Signature::from_der(signature)?;
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?.verify_prehash(hash, &signature)
            },
        }
    };
}

static P521_SHA256: Ecdsa = ecdsa!(p521, ECDSA_P521, SHA256, ECDSA_SHA256);
static P521_SHA384: Ecdsa = ecdsa!(p521, ECDSA_P521, SHA384, ECDSA_SHA384);
static P521_SHA512: Ecdsa = ecdsa!(p521, ECDSA_P521, SHA512, ECDSA_SHA512);
static P256_SHA512: Ecdsa = ecdsa!(p256, ECDSA_P256, SHA512, ECDSA_SHA512);
static P384_SHA512: Ecdsa = ecdsa!(p384, ECDSA_P384, SHA512, ECDSA_SHA512);

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = digest::digest(self.hash, message);
        (self.verify)(key, hash.as_ref(), signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.curve_id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.hash_id
    }
}

/// Loads a P-521 key, or any that the provider within knows.
#[derive(Debug)]
struct Keys(&'static dyn KeyProvider);

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        self.0.load_private_key(der.clone_key()).or_else(|error| {
            let key = p521::SecretKey::from_der(der.secret_der()).map_err(|_| error)?;
            Ok(Arc::new(P521Key(key.into())) as _)
        })
    }
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        (offered.contains(&self.scheme())).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let point = self.0.verifying_key().to_sec1_point(false);
        Some(public_key_to_spki(&alg_id::ECDSA_P521, point))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: p521::ecdsa::DerSignature =
            (self.0.try_sign(message)).map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        ECDSA_NISTP521_SHA512
    }
}

/// In TLS 1.2, OpenSSL shows a P-521 certificate only to a client that can also exchange keys on that curve.
#[derive(Debug)]
struct P521Group;

struct P521Exchange {
    secret: p521::SecretKey,
    public: Box<[u8]>,
}

impl SupportedKxGroup for P521Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut bytes = p521::FieldBytes::default();
        (SystemRandom::new().fill(&mut bytes)).map_err(|_| Error::FailedToGetRandomBytes)?;
        // 521 bits are 65 bytes and one bit. Such a number is out of range once in 2^260 times.
        bytes[0] &= 1;
        let secret = p521::SecretKey::from_bytes(&bytes).or(Err(Error::FailedToGetRandomBytes))?;
        let public = secret.public_key().to_sec1_bytes();
        Ok(Box::new(P521Exchange { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for P521Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer =
            p521::PublicKey::from_sec1_bytes(peer).or(Err(PeerMisbehaved::InvalidKeyShare))?;
        let shared = self.secret.diffie_hellman(&peer);
        Ok(shared.raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        P521Group.name()
    }
}
