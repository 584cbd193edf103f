//! Which servers a client believes.

use std::sync::{Arc, OnceLock};

use anyhow::ensure;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage};

use super::{certificates, provider};

#[derive(Clone, Debug)]
pub struct Trust {
    /// `None` believes any server. Left empty, it takes the system's at the first handshake.
    roots: Option<Arc<OnceLock<Roots>>>,
}

impl Trust {
    /// The certificates in this PEM, and those that they have signed.
    pub fn authorities(pem: &[u8]) -> anyhow::Result<Self> {
        let roots = Roots::new(certificates(pem)?);
        ensure!(!roots.anchors.is_empty(), "it holds no valid certificate");
        Ok(Self {
            roots: Some(Arc::new(roots.into())),
        })
    }

    /// The system's authorities, or those in `$SSL_CERT_FILE` and `$SSL_CERT_DIR`.
    pub fn system() -> Self {
        Self {
            roots: Some(Arc::default()),
        }
    }

    /// For `insecure-skip-tls-verify`.
    pub fn any_server() -> Self {
        Self { roots: None }
    }

    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.clone()))
            .with_no_client_auth())
    }
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self {
            certificates,
            anchors,
        }
    }

    /// For a certificate in which rustls has found no chain to a root. Go asks for none if it is a
    /// root itself, as one from `openssl req -x509` is, and checks only its dates and its purpose.
    fn verify_unchained(
        &self,
        der: &CertificateDer,
        now: UnixTime,
        refusal: Error,
    ) -> Result<(), Error> {
        let Ok(certificate) = Certificate::from_der(der) else {
            return Err(refusal);
        };
        let fields = certificate.tbs_certificate();
        if !self.certificates.contains(der) {
            return match fields.get_extension::<BasicConstraints>() {
                Ok(Some((_, constraints))) if constraints.ca => {
                    Err(Error::Other(OtherError(Arc::new(UntrustedAuthority))))
                }
                _ => Err(refusal),
            };
        }
        let validity = fields.validity();
        let is_for_servers = (fields.get_extension()).is_ok_and(|extension| {
            extension.is_none_or(|(_, ExtendedKeyUsage(purposes))| {
                purposes.contains(&ID_KP_SERVER_AUTH) || purposes.contains(&ANY_EXTENDED_KEY_USAGE)
            })
        });
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet.into())
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired.into())
        } else if !is_for_servers {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(())
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the server's certificate is marked CA:TRUE, and is not itself one of the trusted authorities"
)]
struct UntrustedAuthority;

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let roots =
                roots.get_or_init(|| Roots::new(rustls_native_certs::load_native_certs().certs));
            let (parsed, all) = (ParsedCertificate::try_from(der)?, algorithms().all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.anchors,
                intermediates,
                now,
                all,
            )
            .or_else(|refusal| roots.verify_unchained(der, now, refusal))?;
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, der, signature, &algorithms()),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, der, signature, &algorithms()),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}
