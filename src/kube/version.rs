//! The cluster's release of Kubernetes.

use std::time::Duration;

/// The minor releases of 1 on which the end-to-end tests pass, as listed in docs/versions.md.
const TESTED: [u32; 2] = [30, 34];
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Vendors add to both parts: `v1.34.1-eks-113cf36` has the minor version `34+`.
fn is_tested(major: &str, minor: &str) -> bool {
    let number = minor.split(|letter: char| !letter.is_ascii_digit()).next();
    let minor = number.and_then(|number| number.parse().ok());
    major == "1" && minor.is_some_and(|minor| TESTED.contains(&minor))
}

/// Logs the release once the API server tells it, with a warning if it is not a tested one.
pub async fn announce(connection: super::Connection) {
    let client = connection.client(None);
    let release = loop {
        let asked = tokio::time::timeout(RETRY_AFTER, client.apiserver_version());
        match asked.await {
            Ok(Ok(release)) => break release,
            // The watches report what is wrong.
            _ => tokio::time::sleep(RETRY_AFTER).await,
        }
    };
    let version = release.git_version;
    if is_tested(&release.major, &release.minor) {
        tracing::info!(version, "connected to Kubernetes");
    } else {
        let tested = TESTED.map(|minor| format!("1.{minor}")).join(" and ");
        tracing::warn!(
            version,
            "nodesift is not tested with this release of Kubernetes, only with {tested}"
        );
    }
}
