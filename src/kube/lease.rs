//! The requests of an election. They have sockets of their own and no rate limit, so they never
//! wait for other calls.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ObjectMeta, Patch};
use serde_json::json;

use super::{ApiError, Connection, is_name};

const LEADER_LABEL: &str = "nodesift/leader";
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct LeaseName {
    namespace: String,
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
    leases: kube::Api<Lease>,
    pods: kube::Api<Pod>,
    name: String,
}

/// The client's own deadline ends with the head of the reply.
async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let reply = tokio::time::timeout(REQUEST_DEADLINE, call).await;
    Ok(reply.map_err(|_| ApiError::timed_out())??)
}

impl LeaseApi {
    pub fn new(connection: &Connection, LeaseName { namespace, name }: &LeaseName) -> Self {
        let client = connection.for_lease().client(Some(REQUEST_DEADLINE));
        Self {
            leases: kube::Api::namespaced(client.clone(), namespace),
            pods: kube::Api::namespaced(client, namespace),
            name: name.to_owned(),
        }
    }

    /// One that does not exist yet has no `spec`.
    pub async fn read(&self) -> Result<Lease, ApiError> {
        match in_time(self.leases.get(&self.name)).await {
            Err(error) if error.is(404) => Ok(Lease {
                metadata: ObjectMeta {
                    name: Some(self.name.clone()),
                    ..ObjectMeta::default()
                },
                spec: None,
            }),
            read => read,
        }
    }

    /// Fails with 409 if the Lease has changed since it was read.
    pub async fn write(&self, lease: &Lease) -> Result<(), ApiError> {
        let options = Default::default();
        match lease.metadata.resource_version {
            None => in_time(self.leases.create(&options, lease)).await?,
            Some(_) => in_time(self.leases.replace(&self.name, &options, lease)).await?,
        };
        Ok(())
    }

    /// The status subresource takes labels too, so this needs no further permission.
    pub async fn label(&self, pod: &str, leads: bool) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"labels": {LEADER_LABEL: leads.then_some("true")}}});
        let (options, patch) = (Default::default(), Patch::Strategic(patch));
        match in_time(self.pods.patch_status(pod, &options, &patch)).await {
            Err(error) if leads || !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }
}
