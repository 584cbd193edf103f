//! Turning what a kubeconfig says into credentials that a request can carry.

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::transport::{Endpoint, Transport};
use super::{Target, exec, oidc, proxy};
use crate::changes::Changes;
use crate::files;

/// One set of credentials, with the connections that use them.
pub struct Login {
    pub shared: Transport,
    pub lease: Transport,
    expires: Option<Timestamp>,
    sources: [Changes; 2],
}

impl Login {
    pub async fn new(target: &mut Target) -> anyhow::Result<Self> {
        let secrets = Changes::from_now(target.secret_files());
        let mut endpoint = endpoint(target)?;
        let expires = authenticate(&mut endpoint, target).await?;
        Ok(Self {
            shared: endpoint.transport()?,
            lease: endpoint.transport()?,
            expires,
            sources: [target.changes.clone(), secrets],
        })
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Timestamp::now())
    }

    pub fn has_changed_on_disk(&self) -> bool {
        self.sources.iter().any(Changes::has_changed)
    }
}

fn endpoint(Target { cluster, .. }: &Target) -> anyhow::Result<Endpoint> {
    let authority = inline_or_file(
        cluster.certificate_authority_data.as_ref(),
        cluster.certificate_authority.as_ref(),
    )?;
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    let server = (cluster.server.as_deref()).context("the cluster has no server")?;
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    let url: Uri = (format!("{scheme}{server}").parse())
        .with_context(|| format!("the server {server:?} is not a URL"))?;
    let mut endpoint = Endpoint::new(url, authority.as_deref())?;
    let config = &mut endpoint.config;
    endpoint.proxy = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref())?;
    if is_insecure {
        (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
    }
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    Ok(endpoint)
}

/// Returns when the credentials expire, if that is known.
async fn authenticate(
    endpoint: &mut Endpoint,
    target: &mut Target,
) -> anyhow::Result<Option<Timestamp>> {
    // What is not taken out of it here is left to kube: passwords, impersonation, other providers.
    let (mut user, mut expires) = (target.user.clone(), None);
    let certificate = inline_or_file(
        user.client_certificate_data.take(),
        user.client_certificate.take(),
    )?;
    let inline_key = user.client_key_data.take();
    let key = inline_or_file(
        inline_key.as_ref().map(ExposeSecret::expose_secret),
        user.client_key.take(),
    )?;
    match (certificate, key) {
        (Some(certificate), Some(key)) => endpoint.identify(&certificate, &key)?,
        (Some(_), None) => bail!("the user has a client certificate and no client key"),
        (None, _) => {}
    }
    if let Some(file) = user.token_file.take() {
        match files::read_secret(file.as_ref()) {
            Ok(token) => user.token = Some(token.into()),
            Err(error) if user.token.is_none() => return Err(error),
            Err(_) => {}
        }
    }
    let is_known = user.token.is_some() || user.username.is_some() || endpoint.identity.is_some();
    if let Some(plugin) = user.exec.take().filter(|_| !is_known) {
        let given = exec::run(&plugin, &target.cluster).await?;
        if !given.client_certificate_data.is_empty() {
            let [certificate, key] = [&given.client_certificate_data, &given.client_key_data];
            endpoint.identify(certificate.as_bytes(), key.as_bytes())?;
        }
        user.token = (!given.token.is_empty()).then(|| given.token.into());
        expires = given.expiration_timestamp;
    }
    if let Some(provider) = (target.user.auth_provider.as_mut()).filter(|it| it.name == "oidc") {
        let (token, due) =
            oidc::id_token(&mut provider.config, &target.files, &mut target.changes).await?;
        (user.auth_provider, user.token, expires) = (None, Some(token.into()), due);
    }
    endpoint.config.auth_info = user;
    Ok(expires)
}

/// The content of a `*-data` field, else of the file that its twin names.
pub fn inline_or_file(
    data: Option<impl AsRef<str>>,
    file: Option<impl AsRef<std::path::Path>>,
) -> anyhow::Result<Option<Vec<u8>>> {
    match (data, file) {
        (Some(data), _) => {
            let data: String = data.as_ref().split_whitespace().collect();
            let decoded = BASE64_STANDARD.decode(data).ok();
            (decoded.map(Some)).context("a certificate or key in a -data field is not base64")
        }
        (None, Some(file)) => Ok(Some(files::read_secret(file.as_ref())?.into_bytes())),
        (None, None) => Ok(None),
    }
}
