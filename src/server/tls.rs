//! Certificates from files, read again when they change.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::changes::Changes;
use crate::files::read_secret;
use crate::metrics::METRICS;

pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// If set, every client must show a certificate that it has signed.
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    fn load(&self) -> anyhow::Result<TlsAcceptor> {
        let provider = crate::tls::provider();
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.client_ca {
            None => builder.with_no_client_auth(),
            Some(file) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates(file)? {
                    (roots.add(certificate))
                        .with_context(|| format!("cannot use the CA in {}", file.display()))?;
                }
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
                builder.with_client_cert_verifier(verifier.build()?)
            }
        };
        let (cert, key) = (self.cert.display(), self.key.display());
        let chain = certificates(&self.cert)?;
        let private = PrivateKeyDer::from_pem_slice(read_secret(&self.key)?.as_bytes())
            .with_context(|| format!("{key} holds no unencrypted private key in PEM"))?;
        let mut config = (builder.with_single_cert(chain, private))
            .with_context(|| format!("cannot use the key {key} with the certificate {cert}"))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_secret(file)?.as_bytes()).collect();
    let file = file.display();
    let found = found.with_context(|| format!("{file} is not valid PEM"))?;
    ensure!(!found.is_empty(), "{file} holds no certificate in PEM");
    Ok(found)
}

/// The last good version of the files.
#[derive(Clone)]
pub struct Tls(Arc<Mutex<TlsAcceptor>>);

impl Tls {
    /// Follows the files for as long as the runtime lives.
    pub fn start(files: TlsFiles) -> anyhow::Result<Self> {
        let paths = [&files.cert, &files.key].into_iter();
        let changes = Changes::from_now(paths.chain(&files.client_ca).cloned().collect());
        let tls = Self(Arc::new(Mutex::new(files.load()?)));
        tokio::spawn(tls.clone().follow(files, changes));
        Ok(tls)
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.lock().clone()
    }

    async fn follow(self, files: TlsFiles, mut changes: Changes) -> Infallible {
        loop {
            changes.next().await;
            let loaded = files.load().map(|acceptor| *self.0.lock() = acceptor);
            match &loaded {
                Ok(()) => tracing::info!("reloaded the certificates"),
                Err(error) => {
                    tracing::error!(error = ?format!("{error:#}"), "refused the new certificates; the last good ones stay")
                }
            }
            METRICS.count_reload("tls", loaded.is_ok());
        }
    }
}
