//! An HTTP client for one server. kube's own stack refuses X.509 v1 client certificates and
//! drops a SOCKS proxy's password, so this one is put together from its layers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderValue, Request, Response, Uri, header};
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
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

const USER_AGENT: &str = concat!("nodesift/", env!("CARGO_PKG_VERSION"));
/// As in client-go.
const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const SOCKS_PORT: u16 = 1080;
/// For [`Transport::fetch`].
const FETCH_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 64 << 20;

pub type Body = UnsyncBoxBody<Bytes, BoxError>;
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// All that it takes to reach a server.
pub struct Endpoint {
    /// Its client certificate and proxy are not read: they are in the fields below.
    pub config: kube::Config,
    pub identity: Option<Arc<CertifiedKey>>,
    pub proxy: Option<Intercept>,
}

impl Endpoint {
    /// Trusts the certificates in `authority`, else the system's.
    pub fn new(url: Uri, authority: Option<&[u8]>) -> anyhow::Result<Self> {
        let mut config = kube::Config::new(url);
        config.root_cert = match authority {
            Some(pem) => {
                let roots = certificates(pem).context("cannot use the certificate authority")?;
                Some(roots.iter().map(|root| root.to_vec()).collect())
            }
            // Else the system's roots are loaded, and a bare image has none.
            None => (config.cluster_url.scheme_str() == Some("http")).then(Vec::new),
        };
        let agent = HeaderValue::from_static(USER_AGENT);
        config.headers.push((header::USER_AGENT, agent));
        Ok(Self {
            config,
            identity: None,
            proxy: None,
        })
    }

    /// The certificate is the server's to judge, so any version of X.509 will do.
    pub fn identify(&mut self, certificate: &[u8], key: &[u8]) -> anyhow::Result<()> {
        let chain = certificates(certificate).context("cannot use the client certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| anyhow!("the client key is not an unencrypted private key in PEM"))?;
        let key = rustls::crypto::ring::sign::any_supported_type(&key);
        let identity = CertifiedKey::new(chain, key.context("cannot use the client key")?);
        let mismatch = rustls::InconsistentKeys::KeyMismatch.into();
        ensure!(
            identity.keys_match() != Err(mismatch),
            "the client key does not go with the client certificate"
        );
        self.identity = Some(Arc::new(identity));
        Ok(())
    }

    /// Each has connections of its own.
    pub fn transport(&self) -> anyhow::Result<Transport> {
        let config = &self.config;
        let mut tls = config.rustls_client_config()?;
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
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(client)
            .map_response(|response| response.map(BodyExt::boxed_unsync));
        Ok(Transport(BoxCloneSyncService::new(service)))
    }
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    ensure!(!found.is_empty(), "it holds no certificate in PEM");
    Ok(found)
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
    // The cause alone, such as "connection refused", would be taken for the server's.
    let blame = {
        let address = url.authority().map(ToString::to_string).unwrap_or_default();
        move |error: anyhow::Error| BoxError::from(format!("the proxy {address}: {error:#}"))
    };
    if matches!(url.scheme_str(), Some("http" | "https")) {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        let mut tunnel = Tunnel::new(
            url,
            https.https_or_http().enable_http1().wrap_connector(tcp),
        );
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        return Ok(Dialer::new(
            tunnel.map_err(move |error| blame(error.into())),
        ));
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
    pub async fn fetch(&self, request: Request<Vec<u8>>) -> anyhow::Result<Response<Bytes>> {
        fetch(self.send(request)).await
    }
}

pub(super) async fn fetch(
    sending: BoxFuture<'_, Result<Response<Body>, BoxError>>,
) -> anyhow::Result<Response<Bytes>> {
    let exchange = async {
        let (head, body) = sending.await?.into_parts();
        let body = Limited::new(body, LONGEST_REPLY).collect().boxed().await?;
        Ok::<_, BoxError>(Response::from_parts(head, body.to_bytes()))
    };
    let reply = tokio::time::timeout(FETCH_DEADLINE, exchange).await.ok();
    (reply.with_context(|| format!("no answer within {FETCH_DEADLINE:?}"))?)
        .map_err(|error| anyhow!("{}", anyhow::Error::from_boxed(error).root_cause()))
}
