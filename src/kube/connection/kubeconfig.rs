//! Finding the cluster and the user, by kubectl's rules.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::Value;

use crate::changes::Changes;
use crate::files;
use crate::model::decode;

const MAX_BYTES: u64 = 64 << 20;

/// A cluster, and who to be there.
#[derive(Clone)]
pub struct Target {
    pub(super) cluster: Cluster,
    pub(super) user: AuthInfo,
    pub namespace: Option<String>,
    /// Empty for a pod's service account.
    pub(super) files: Vec<PathBuf>,
    context: String,
    pub(super) changes: Changes,
}

impl Target {
    /// From the given file, else those in `$KUBECONFIG`. `None` if there is neither.
    pub fn named(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<Option<Self>> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let mut files = Vec::from_iter(file.map(Path::to_owned));
        if files.is_empty() {
            files.extend(std::env::split_paths(&listed).filter(|path| path != Path::new("")));
            if files.is_empty() {
                return Ok(None);
            }
            files.retain(|file| file.exists());
            ensure!(
                !files.is_empty(),
                "cannot use the kubeconfig: no file in $KUBECONFIG exists ({})",
                listed.display()
            );
        }
        Self::read(files, context).map(Some)
    }

    /// From ~/.kube/config, if it exists.
    pub fn at_home(context: Option<&str>) -> anyhow::Result<Option<Self>> {
        let file = std::env::home_dir().map(|home| home.join(".kube/config"));
        let file = file.filter(|file| file.exists());
        file.map(|file| Self::read(vec![file], context)).transpose()
    }

    /// The pod's service account. `None` outside a pod.
    pub fn in_pod() -> anyhow::Result<Option<Self>> {
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none_or(|host| host.is_empty()) {
            return Ok(None);
        }
        let config = kube::Config::incluster()
            .map_err(|error| anyhow::anyhow!("cannot use the pod's service account: {error}"))?;
        Ok(Some(Self {
            cluster: Cluster {
                server: Some(config.cluster_url.to_string()),
                certificate_authority: (config.root_cert_file).map(|it| it.display().to_string()),
                ..Cluster::default()
            },
            user: config.auth_info,
            namespace: Some(config.default_namespace),
            files: Vec::new(),
            context: String::new(),
            changes: Changes::from_now(Vec::new()),
        }))
    }

    /// Keeps to the context that it began with, so `kubectl config use-context` cannot move it.
    pub(super) fn reread(&mut self) -> anyhow::Result<()> {
        if self.changes.has_changed() {
            let fresh = Self::read(self.files.clone(), Some(&self.context))?;
            // The cache and the reservations are those of one cluster.
            ensure!(
                fresh.cluster.server == self.cluster.server,
                "the kubeconfig now names another server; restart nodesift to use it"
            );
            *self = fresh;
        }
        Ok(())
    }

    /// The certificates and the token that the kubeconfig refers to.
    pub(super) fn secret_files(&self) -> Vec<PathBuf> {
        let (cluster, user) = (&self.cluster, &self.user);
        let paths = [
            &cluster.certificate_authority,
            &user.client_certificate,
            &user.client_key,
            &user.token_file,
        ];
        paths.into_iter().flatten().map(PathBuf::from).collect()
    }

    fn read(files: Vec<PathBuf>, context: Option<&str>) -> anyhow::Result<Self> {
        let changes = Changes::from_now(files.clone());
        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = merge_file(merged, file)
                .with_context(|| format!("cannot use the kubeconfig {}", file.display()))?;
        }
        Self::choose(merged, context, files, changes).context("cannot use the kubeconfig")
    }

    fn choose(
        all: Kubeconfig,
        context: Option<&str>,
        files: Vec<PathBuf>,
        changes: Changes,
    ) -> anyhow::Result<Self> {
        let name = (context.map(str::to_owned).or(all.current_context))
            .context("it has no current-context; set one with `kubectl config use-context`")?;
        let context = (all.contexts.into_iter().find(|named| named.name == name))
            .and_then(|named| named.context)
            .with_context(|| format!("it has no context {name:?}"))?;
        let cluster = (all.clusters.into_iter())
            .find(|named| named.name == context.cluster)
            .and_then(|named| named.cluster)
            .with_context(|| format!("it has no cluster {:?}", context.cluster))?;
        let user = (all.auth_infos.into_iter())
            .find(|named| Some(&named.name) == context.user.as_ref())
            .and_then(|named| named.auth_info);
        Ok(Self {
            cluster,
            user: user.unwrap_or_default(),
            namespace: context.namespace,
            files,
            context: name,
            changes,
        })
    }
}

/// What an earlier file has set stays.
fn merge_file(mut merged: Kubeconfig, file: &Path) -> anyhow::Result<Kubeconfig> {
    for json in files::read_documents(file, MAX_BYTES, files::Dialect::Kubectl)? {
        let mut document: Value = decode(&json)?;
        tidy(&mut document, file.parent().unwrap_or(file));
        merged =
            merged.merge(serde_path_to_error::deserialize(document).map_err(without_value)?)?;
    }
    Ok(merged)
}

/// serde quotes a value that has the wrong type, and here that may be a secret.
fn without_value(error: serde_path_to_error::Error<serde_json::Error>) -> anyhow::Error {
    match error.inner().to_string().rsplit_once(", expected ") {
        Some((_, expected)) => anyhow!("{}: expected {expected}", error.path()),
        None => error.into(),
    }
}

/// To kubectl an empty field is one that is not set, and a path is relative to its file.
fn tidy(value: &mut Value, folder: &Path) {
    const PATHS: [&str; 4] = [
        "certificate-authority",
        "client-certificate",
        "client-key",
        "tokenFile",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, folder)),
        Value::Object(fields) => fields.retain(|name, value| match (name.as_str(), value) {
            (_, Value::Null) => false,
            ("name" | "cluster" | "value", Value::String(_)) => true,
            (_, Value::String(text)) if text.is_empty() => false,
            (name, Value::String(path)) => {
                let is_local_command = name == "command" && path.contains(std::path::is_separator);
                if is_local_command || PATHS.contains(&name) {
                    *path = folder.join(&*path).display().to_string();
                }
                true
            }
            (name, inner) => {
                if name != "extensions" {
                    tidy(inner, folder);
                }
                true
            }
        }),
        _ => {}
    }
}
