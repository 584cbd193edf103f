//! TLS as Kubernetes' own programs speak it: rustls, with the certificates that only Go would accept.

mod curves;
mod trust;

use std::sync::{Arc, LazyLock};

use anyhow::{Context, anyhow, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

pub use self::trust::Trust;

/// The cryptography of every client and server in nodesift.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the post-quantum provider is a large C library")]
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| curves::add_to(rustls::crypto::ring::default_provider()).into());
    PROVIDER.clone()
}

/// A client's certificate and key, from PEM. The certificate is the server's to judge, so any
/// version of X.509 will do.
pub fn client_identity(certificate: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = certificates(certificate).context("cannot use the client certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| anyhow!("the client key is not an unencrypted private key in PEM"))?;
    let key = provider().key_provider.load_private_key(key);
    let identity = CertifiedKey::new(chain, key.context("cannot use the client key")?);
    let mismatch = rustls::InconsistentKeys::KeyMismatch.into();
    ensure!(
        identity.keys_match() != Err(mismatch),
        "the client key does not go with the client certificate"
    );
    Ok(Arc::new(identity))
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    ensure!(!found.is_empty(), "it holds no certificate in PEM");
    Ok(found)
}
