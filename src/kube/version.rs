//! The cluster's release of Kubernetes.

use super::Connection;
use crate::model::{Release, api_struct};

api_struct! {
    #[derive(PartialEq)]
    pub struct ServerVersion {
        major: String,
        minor: String,
        emulation_minor: String,
        git_version: String,
    }
}

impl ServerVersion {
    /// `None` if the API server does not say. The watches report what is wrong with it.
    pub async fn ask(connection: &Connection) -> Option<Self> {
        let reply = connection.get("/version").await.ok()?;
        let version = serde_json::from_slice(reply.body()).ok();
        version.filter(|_| reply.status().is_success())
    }

    /// A control plane may be told to behave as an earlier release.
    pub fn release(&self) -> Option<Release> {
        let numbered =
            [&self.emulation_minor, &self.minor].map(|it| format!("{}.{it}", self.major));
        (numbered.iter().chain([&self.git_version])).find_map(|text| text.parse().ok())
    }
}
