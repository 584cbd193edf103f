//! Where `serve` listens, and who may call it there.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::app::App;
use crate::server::{EngineThread, Listener, TlsFiles, admin, webhook};

#[derive(clap::Args)]
#[command(next_help_heading = "Listening")]
pub struct Listen {
    /// The address that kube-scheduler calls. With a live cluster, one that is not loopback needs --tls-client-ca
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8888")]
    listen: String,

    /// Serve HTTPS with this certificate chain, in PEM; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Admit only clients with a certificate from one of these authorities
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Let anyone who can reach --listen bind any pod to any node
    #[arg(long, conflicts_with = "tls_client_ca")]
    insecure_allow_anonymous: bool,

    /// A further address that serves only probes and metrics, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,

    /// A further address for the admission webhook that sets the schedulerName of new pods to that of the config's first profile
    #[arg(long, value_name = "ADDR", requires = "webhook_cert")]
    webhook_listen: Option<String>,

    /// The webhook's certificate chain
    #[arg(long, value_name = "FILE", requires_all = ["webhook_key", "webhook_listen"])]
    webhook_cert: Option<PathBuf>,

    /// The webhook's private key
    #[arg(long, value_name = "FILE", requires = "webhook_cert")]
    webhook_key: Option<PathBuf>,
}

impl Listen {
    /// Starts the further listeners, and returns the one for the verbs.
    pub async fn open(self, app: &Arc<App>, engine: &EngineThread) -> anyhow::Result<Listener> {
        if app.is_live() {
            self.check_access().await?;
        }
        let files = |cert: Option<_>, key: Option<_>, client_ca| {
            let (cert, key) = cert.zip(key)?;
            Some(TlsFiles {
                cert,
                key,
                client_ca,
            })
        };
        let tls = files(self.tls_cert, self.tls_key, self.tls_client_ca);
        let verbs = Listener::open(&self.listen, tls).await?;
        if let Some(address) = &self.admin_listen {
            let listener = Listener::open(address, None).await?;
            listener.spawn(admin::router(app.clone(), engine.clone()));
        }
        if let Some(address) = &self.webhook_listen {
            let tls = files(self.webhook_cert, self.webhook_key, None);
            let listener = Listener::open(address, tls).await?;
            listener.spawn(webhook::router(app.clone()));
        }
        Ok(verbs.handing_verbs_to(engine.clone()))
    }

    async fn check_access(&self) -> anyhow::Result<()> {
        let address = &self.listen;
        let mut resolved = (tokio::net::lookup_host(address).await)
            .with_context(|| format!("cannot listen on {address}"))?;
        let is_local = resolved.all(|address| address.ip().to_canonical().is_loopback());
        ensure!(
            is_local || self.tls_client_ca.is_some() || self.insecure_allow_anonymous,
            "anyone who can reach {address} could bind any pod to any node; listen on loopback, \
             require client certificates with --tls-client-ca, or pass --insecure-allow-anonymous"
        );
        Ok(())
    }
}

#[cfg(test)]
#[tokio::test]
async fn only_loopback_is_open_to_anonymous_clients_unasked() {
    use clap::{Args, FromArgMatches};
    let tls = "--tls-cert c --tls-key k";
    for (flags, is_allowed) in [
        ("127.0.0.1:1".to_owned(), true),
        ("[::1]:1".to_owned(), true),
        ("0.0.0.0:1".to_owned(), false),
        ("[::]:1".to_owned(), false),
        (format!("0.0.0.0:1 {tls}"), false),
        (format!("0.0.0.0:1 {tls} --tls-client-ca a"), true),
        ("0.0.0.0:1 --insecure-allow-anonymous".to_owned(), true),
    ] {
        let words = ["serve", "--listen"].into_iter().chain(flags.split(' '));
        let matches = Listen::augment_args(clap::Command::new("serve")).get_matches_from(words);
        let listen = Listen::from_arg_matches(&matches).unwrap();
        assert_eq!(listen.check_access().await.is_ok(), is_allowed, "{flags}");
    }
}
