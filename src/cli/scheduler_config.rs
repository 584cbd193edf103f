//! `nodesift scheduler-config`.

use std::path::PathBuf;

use anyhow::Context;

#[derive(clap::Args)]
pub struct SchedulerConfig {
    /// The config that `nodesift serve` runs with [default: advise mode and failurePolicy: Fail]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where kube-scheduler reaches nodesift, such as http://127.0.0.1:8888
    #[arg(long, value_parser = parse_url)]
    url: String,

    /// Add nodesift to this KubeSchedulerConfiguration, and keep the rest of it
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,

    /// The format of the output
    #[arg(long, short, value_enum, default_value_t = Format::Yaml)]
    output: Format,

    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

fn parse_url(text: &str) -> Result<String, &'static str> {
    let is_base = |url: hyper::Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
            && url.query().is_none()
    };
    let url = text.parse().is_ok_and(is_base).then(|| text.to_owned());
    url.ok_or("expected a URL such as http://127.0.0.1:8888")
}

impl SchedulerConfig {
    pub fn run(self) -> anyhow::Result<()> {
        let config = super::load_config(self.config.as_deref())?;
        let configuration = match &self.merge {
            None => config.scheduler_configuration(&self.url),
            Some(file) => {
                let merged = config.merge_into(file, &self.url);
                let merged = merged.with_context(|| file.display().to_string())?;
                for warning in &merged.warnings {
                    super::warn(format!("{}: {warning}", file.display()));
                }
                merged.configuration
            }
        };
        let text = match self.output {
            Format::Yaml => serde_saphyr::to_string(&configuration)?,
            Format::Json => format!("{configuration:#}\n"),
        };
        match &self.write {
            None => Ok(super::print(&text)?),
            Some(file) => std::fs::write(file, text)
                .with_context(|| format!("cannot write {}", file.display())),
        }
    }
}
