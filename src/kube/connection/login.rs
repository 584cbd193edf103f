//! Turning what a kubeconfig says into credentials that a request can carry.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::Scheme;
use http::{HeaderName, Uri};
use jiff::Timestamp;
use kube::config::{AuthInfo, Cluster};
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;

use super::transport::{Endpoint, Transport};
use super::{Target, exec, oidc, proxy};
use crate::changes::Changes;
use crate::files;
use crate::tls::{Trust, client_identity};

/// One set of credentials, with the connections that use them.
pub struct Login {
    pub shared: Transport,
    pub lease: Transport,
    /// The user has credentials, but they would travel in clear text.
    pub is_withheld: bool,
    pub is_from_plugin: bool,
    /// Whether the API server has granted a request with it.
    pub has_worked: AtomicBool,
    expires: Option<Timestamp>,
    sources: [Changes; 2],
}

impl Login {
    pub async fn new(target: &Target) -> anyhow::Result<Self> {
        let Target { cluster, user, .. } = target;
        let secrets = Changes::from_now(target.secret_files());
        let mut endpoint = endpoint(cluster)?;
        impersonate(&mut endpoint, user)?;
        // As in kubectl, no credential is read and no plugin is run for a server without TLS.
        let has_tls = endpoint.config.cluster_url.scheme() == Some(&Scheme::HTTPS);
        let plugin = (user.exec.as_ref()).filter(|_| has_tls && !has_own_credentials(user));
        let mut expires = None;
        if let Some(plugin) = plugin {
            let given = exec::run(plugin, cluster).await?;
            add_plugin_credential(&mut endpoint, &given)?;
            // One that arrives expired, as from a wrong clock, serves until the API server refuses it.
            expires = (given.expiration_timestamp).filter(|&at| Timestamp::now() < at);
        } else if has_tls {
            endpoint.identity = certificate(user)?;
            add_authorization(&mut endpoint, user)?;
        }
        Ok(Self {
            shared: endpoint.transport()?,
            lease: endpoint.transport()?,
            is_withheld: !has_tls && (has_own_credentials(user) || user.exec.is_some()),
            is_from_plugin: plugin.is_some(),
            has_worked: false.into(),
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

fn endpoint(cluster: &Cluster) -> anyhow::Result<Endpoint> {
    let server = (cluster.server.as_deref()).context("the cluster has no server")?;
    // To kubectl too, host:port means plain HTTP, whatever certificates stand beside it.
    let has_scheme = server.contains("://");
    let scheme = if has_scheme { "" } else { "http://" };
    let url: Uri = (format!("{scheme}{server}").parse())
        .with_context(|| format!("the server {server:?} is not a URL"))?;
    let proxy = proxy::choose(&url, cluster.proxy_url.as_deref())?;
    let mut endpoint = Endpoint::new(url, trust(cluster)?);
    endpoint.proxy = proxy;
    endpoint.config.disable_compression = cluster.disable_compression == Some(true);
    endpoint.config.tls_server_name = cluster.tls_server_name.clone();
    Ok(endpoint)
}

fn trust(cluster: &Cluster) -> anyhow::Result<Trust> {
    let authority = inline_or_file(
        cluster.certificate_authority_data.as_deref(),
        cluster.certificate_authority.as_deref(),
    )?;
    match (authority, cluster.insecure_skip_tls_verify == Some(true)) {
        (Some(pem), false) => {
            Trust::authorities(&pem).context("cannot use the certificate authority")
        }
        (None, false) => Ok(Trust::system()),
        (None, true) => Ok(Trust::any_server()),
        (Some(_), true) => bail!(
            "the cluster has both a certificate authority and insecure-skip-tls-verify; remove one"
        ),
    }
}

/// kube's layer for this refuses names that are not ASCII.
fn impersonate(endpoint: &mut Endpoint, user: &AuthInfo) -> anyhow::Result<()> {
    let mut add = |field: &str, header: &str, values: &[String]| {
        let name: HeaderName = format!("impersonate-{header}").parse()?;
        let mut values = values.iter();
        let added = values.try_for_each(|value| endpoint.add_header(name.clone(), value));
        added.with_context(|| format!("cannot use the user's `{field}`"))
    };
    add("as", "user", user.impersonate.as_slice())?;
    add("as-uid", "uid", user.impersonate_uid.as_slice())?;
    let groups = user.impersonate_groups.as_deref().unwrap_or_default();
    add("as-groups", "group", groups)?;
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let key: String = form_urlencoded::byte_serialize(key.as_bytes()).collect();
        let header = format!("extra-{}", key.replace('+', "%20"));
        add("as-user-extra", &header, values)?;
    }
    Ok(())
}

/// Any but a plugin's.
fn has_own_credentials(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.token_file.is_some()
        || user.username.is_some()
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some()
        || user.auth_provider.is_some()
}

fn certificate(user: &AuthInfo) -> anyhow::Result<Option<Arc<CertifiedKey>>> {
    let inline = user.client_certificate_data.as_deref();
    let Some(certificate) = inline_or_file(inline, user.client_certificate.as_deref())? else {
        return Ok(None);
    };
    let inline_key = (user.client_key_data.as_ref()).map(ExposeSecret::expose_secret);
    let key = inline_or_file(inline_key, user.client_key.as_deref())?
        .context("the user has a client certificate and no client key")?;
    client_identity(&certificate, &key).map(Some)
}

/// In kubectl's order: the token's file, the token or the password, then the auth-provider.
fn add_authorization(endpoint: &mut Endpoint, user: &AuthInfo) -> anyhow::Result<()> {
    ensure!(
        user.username.is_none() || (user.token.is_none() && user.token_file.is_none()),
        "the user has both a token and a username; remove one"
    );
    if let Some(file) = &user.token_file {
        match files::read_secret(file.as_ref()) {
            Ok(token) => {
                return (endpoint.add_token(&token))
                    .with_context(|| format!("cannot use the token in {file}"));
            }
            Err(error) if user.token.is_none() => return Err(error),
            Err(_) => {}
        }
    }
    if let Some(token) = &user.token {
        (endpoint.add_token(token.expose_secret())).context("cannot use the user's token")
    } else if let Some(username) = &user.username {
        let password = user.password.as_ref().map(ExposeSecret::expose_secret);
        endpoint.add_password(username, password.unwrap_or_default())
    } else if let Some(provider) = &user.auth_provider {
        (endpoint.add_token(oidc::id_token(provider)?)).context("cannot use the id-token")
    } else {
        Ok(())
    }
}

fn add_plugin_credential(endpoint: &mut Endpoint, given: &exec::Credential) -> anyhow::Result<()> {
    if !given.client_certificate_data.is_empty() {
        let [certificate, key] = [&given.client_certificate_data, &given.client_key_data];
        endpoint.identity = Some(client_identity(certificate.as_bytes(), key.as_bytes())?);
    }
    if !given.token.is_empty() {
        (endpoint.add_token(&given.token)).context("cannot use the credential plugin's token")?;
    }
    Ok(())
}

/// The content of a `*-data` field, else of the file that its twin names.
fn inline_or_file(data: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    match (data, file) {
        (Some(data), _) => {
            let data: String = data.split_whitespace().collect();
            let decoded = BASE64_STANDARD.decode(data).ok();
            (decoded.map(Some)).context("a certificate or key in a -data field is not base64")
        }
        (None, Some(file)) => Ok(Some(files::read_secret(file.as_ref())?.into_bytes())),
        (None, None) => Ok(None),
    }
}
