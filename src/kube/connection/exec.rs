//! Credential plugins. kube would run one three times, and tell it of a terminal where there is none.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde_json::json;
use tokio::process::Command;

use crate::files;
use crate::model::{api_struct, decode};

/// Long enough for a login in a browser.
const DEADLINE: Duration = Duration::from_mins(3);

api_struct! {
    struct ExecCredential {
        status: Credential,
    }

    pub struct Credential {
        token: String,
        client_certificate_data: String,
        client_key_data: String,
        expiration_timestamp: Option<Timestamp>,
    }
}

pub async fn run(plugin: &ExecConfig, cluster: &Cluster) -> anyhow::Result<Credential> {
    let program = (plugin.command.as_deref()).context("the credential plugin has no command")?;
    (ask(program, plugin, cluster).await)
        .with_context(|| format!("the credential plugin {program} gave no credentials"))
}

async fn ask(program: &str, plugin: &ExecConfig, cluster: &Cluster) -> anyhow::Result<Credential> {
    let is_interactive = match (&plugin.interactive_mode, std::io::stdin().is_terminal()) {
        (Some(ExecInteractiveMode::Never), _) => false,
        (Some(ExecInteractiveMode::Always), false) => {
            bail!("its interactiveMode is Always, and standard input is not a terminal")
        }
        (_, has_terminal) => has_terminal,
    };
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = json!(ExecAuthCluster::try_from(cluster)?);
    }
    let variables = (plugin.env.iter().flatten())
        .filter_map(|entry| Some((entry.get("name")?, entry.get("value").map_or("", |it| it))));
    let stdin = match is_interactive {
        true => Stdio::inherit(),
        false => Stdio::null(),
    };
    let started = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(stdin)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let child = started.map_err(|error| match &plugin.install_hint {
        Some(hint) if error.kind() == ErrorKind::NotFound => anyhow!("{error}. {hint}"),
        _ => error.into(),
    })?;
    let ended = tokio::time::timeout(DEADLINE, child.wait_with_output()).await;
    let output = ended.map_err(|_| anyhow!("it ran for {DEADLINE:?}"))??;
    ensure!(output.status.success(), "it ended with {}", output.status);

    // A parser's message might quote the token.
    let documents = files::parse_documents(&output.stdout).unwrap_or_default();
    let credential = (documents.first().and_then(|json| decode(json).ok()))
        .map(|ExecCredential { status }| status)
        .filter(|status| !status.token.is_empty() || !status.client_certificate_data.is_empty());
    credential.context("its output is not an ExecCredential with a token or a certificate")
}
