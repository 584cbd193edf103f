//! The requests of an election. They have sockets of their own and no rate limit, so they never
//! wait for other calls.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Resource;
use kube::core::Request;
use serde_json::json;
use tokio::time::Instant;

use super::api::{HttpRequest, encode, status_patch};
use super::{ApiError, Exchange, is_name};

const LEADER_LABEL: &str = "nodesift/leader";
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct LeaseName {
    pub namespace: String,
    name: String,
}

impl FromStr for LeaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(Self {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err("expected NAMESPACE/NAME"),
        }
    }
}

impl fmt::Display for LeaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub struct LeaseApi {
    server: Arc<dyn Exchange>,
    pub name: LeaseName,
}

impl LeaseApi {
    pub fn new(server: Arc<dyn Exchange>, name: LeaseName) -> Self {
        Self { server, name }
    }

    fn leases(&self) -> Request {
        Request::new(Lease::url_path(&(), Some(&self.name.namespace)))
    }

    async fn send(&self, request: HttpRequest) -> Result<String, ApiError> {
        let deadline = Instant::now() + REQUEST_DEADLINE;
        self.server.exchange(&request, deadline).await
    }

    /// One that does not exist yet has no `spec`.
    pub async fn read(&self) -> Result<Lease, ApiError> {
        let (name, mut absent) = (&self.name.name, Lease::default());
        absent.metadata.name = Some(name.clone());
        let request = self.leases().get(name, &Default::default())?;
        match self.send(request).await {
            Err(error) if error.is(404) => Ok(absent),
            read => serde_json::from_str(&read?)
                .map_err(|error| ApiError::unreadable("the Lease", error)),
        }
    }

    /// Fails with 409 if the Lease has changed since it was read.
    pub async fn write(&self, lease: &Lease) -> Result<(), ApiError> {
        let (options, body) = (Default::default(), encode(lease)?);
        let request = match lease.metadata.resource_version {
            None => self.leases().create(&options, body)?,
            Some(_) => self.leases().replace(&self.name.name, &options, body)?,
        };
        self.send(request).await.map(drop)
    }

    pub async fn label(&self, pod: &str, leads: bool) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"labels": {LEADER_LABEL: leads.then_some("true")}}});
        let request = status_patch(&self.name.namespace, pod, patch)?;
        match self.send(request).await {
            Err(error) if leads || !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }
}
