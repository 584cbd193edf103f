//! An HTTP client for one server. kube's own stack refuses certificates that kubectl takes, drops a
//! SOCKS proxy's password and panics on a token with a line break, so this one uses only some of its layers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderName, HeaderValue, Request, Response, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use crate::tls::Trust;

const USER_AGENT: &str = concat!("nodesift/", env!("CARGO_PKG_VERSION"));
/// As in client-go.
const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const SOCKS_PORT: u16 = 1080;
/// For [`Transport::fetch`].
const LONGEST_REPLY: usize = 64 << 20;

pub type Body = UnsyncBoxBody<Bytes, BoxError>;
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// All that it takes to reach a server.
pub struct Endpoint {
    /// Only its URL, headers, compression and TLS server name are read.
    pub(super) config: kube::Config,
    pub(super) identity: Option<Arc<CertifiedKey>>,
    pub(super) proxy: Option<Intercept>,
    trust: Trust,
}

impl Endpoint {
    pub fn new(url: Uri, trust: Trust) -> Self {
        let mut config = kube::Config::new(url);
        let agent = HeaderValue::from_static(USER_AGENT);
        config.headers.push((header::USER_AGENT, agent));
        Self {
            config,
            identity: None,
            proxy: None,
            trust,
        }
    }

    pub fn add_header(&mut self, name: HeaderName, value: &str) -> anyhow::Result<()> {
        // The value may be a secret, so it is not repeated.
        let mut value = (HeaderValue::from_bytes(value.as_bytes()).ok())
            .context("it holds a line break or another control character")?;
        value.set_sensitive(true);
        self.config.headers.push((name, value));
        Ok(())
    }

    pub fn add_token(&mut self, token: &str) -> anyhow::Result<()> {
        self.add_header(header::AUTHORIZATION, &format!("Bearer {token}"))
    }

    pub fn add_password(&mut self, username: &str, password: &str) -> anyhow::Result<()> {
        let login = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.add_header(header::AUTHORIZATION, &format!("Basic {login}"))
    }

    /// Each has connections of its own.
    pub fn transport(&self) -> anyhow::Result<Transport> {
        let config = &self.config;
        check_port(&config.cluster_url)?;
        let mut tls = self.trust.client_config()?;
        let dialer = dialer(self.proxy.as_ref(), &tls)?;
        if let Some(identity) = self.identity.clone() {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        let mut https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().context("cannot use tls-server-name")?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(https.enable_http1().wrap_connector(dialer));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(client)
            .map_response(|response| response.map(BodyExt::boxed_unsync));
        Ok(Transport(BoxCloneSyncService::new(service)))
    }
}

/// hyper takes a port that it cannot read for none, and would send the credentials to the usual one.
fn check_port(url: &Uri) -> anyhow::Result<()> {
    let authority = url.authority().map_or("", |it| it.as_str());
    ensure!(
        url.port().is_some()
            || (authority.trim_end_matches(':')).ends_with(url.host().unwrap_or_default()),
        "the URL's port is not a number up to 65535"
    );
    Ok(())
}

fn dialer(proxy: Option<&Intercept>, tls: &ClientConfig) -> anyhow::Result<Dialer> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
    tcp.set_keepalive(Some(KEEP_ALIVE));
    let Some(proxy) = proxy else {
        let plain = tcp.map_response(MaybeHttpsStream::Http);
        return Ok(Dialer::new(plain.map_err(BoxError::from)));
    };
    let url = proxy.uri().clone();
    check_port(&url).context("cannot use the proxy")?;
    // The cause alone, such as "connection refused", would be taken for the server's.
    let blame = {
        let address = url.authority().map(ToString::to_string).unwrap_or_default();
        move |error: anyhow::Error| BoxError::from(format!("the proxy {address}: {error:#}"))
    };
    if matches!(url.scheme_str(), Some("http" | "https")) {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        let https = https.https_or_http().enable_http1().wrap_connector(tcp);
        let mut tunnel = Tunnel::new(url, https);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        let tunnel = tunnel.map_err(move |error| blame(error.into()));
        return Ok(Dialer::new(tunnel));
    }
    let (host, port) = (url.host().unwrap_or_default(), url.port_u16());
    let url = format!("socks5://{host}:{}", port.unwrap_or(SOCKS_PORT));
    let mut socks = SocksV5::new(url.parse()?, tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    let socks = socks.map_response(MaybeHttpsStream::Http);
    Ok(Dialer::new(socks.map_err(move |error| blame(error.into()))))
}

pub struct Transport(BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>);

impl Transport {
    /// Returns once the reply's head has come. The path is relative to the endpoint's URL.
    pub fn send(
        &self,
        request: Request<Vec<u8>>,
    ) -> BoxFuture<'static, Result<Response<Body>, BoxError>> {
        Box::pin(self.0.clone().oneshot(request.map(Full::from)))
    }

    /// A whole reply, of limited size and within a deadline.
    pub async fn fetch(
        &self,
        request: Request<Vec<u8>>,
        timeout: Duration,
    ) -> anyhow::Result<Response<Bytes>> {
        fetch(self.send(request), timeout).await
    }
}

pub(super) async fn fetch(
    sending: BoxFuture<'_, Result<Response<Body>, BoxError>>,
    timeout: Duration,
) -> anyhow::Result<Response<Bytes>> {
    let exchange = async {
        let (head, body) = sending.await?.into_parts();
        let body = Limited::new(body, LONGEST_REPLY).collect().boxed().await?;
        Ok::<_, BoxError>(Response::from_parts(head, body.to_bytes()))
    };
    let reply = tokio::time::timeout(timeout, exchange).await.ok();
    (reply.with_context(|| format!("no answer within {timeout:?}"))?)
        .map_err(|error| anyhow!("{}", anyhow::Error::from_boxed(error).root_cause()))
}

#[cfg(test)]
#[test]
fn a_mistyped_port_is_refused() {
    for (url, is_valid) in [
        ("https://api.test:64430", true),
        ("https://api.test:", true),
        ("https://me:pw@[fd00::1]", true),
        ("https://api.test:644300", false),
        ("https://[fd00::1]:6443x", false),
    ] {
        let endpoint = Endpoint::new(url.parse().unwrap(), Trust::system());
        assert_eq!(endpoint.transport().is_ok(), is_valid, "{url}");
    }
}
