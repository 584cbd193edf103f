//! `nodesift consolidate`.

mod commands;
mod report;

use std::path::PathBuf;

use jiff::Timestamp;

use super::cluster::ClusterArgs;
use super::installed::Installation;
use super::manifests;
use super::output::Format;
use super::terminal::counting;
use crate::model::Related;
use crate::tools::consolidate::{Options, consolidate};

#[derive(clap::Args)]
pub struct Consolidate {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// The nodesift config of the scheduler that will place the replacements [default: the installed chart's, else kube-scheduler's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Remove only this node, or only nodes that match this label selector; may be repeated
    #[arg(long, value_name = "NODE|SELECTOR")]
    nodes: Vec<String>,

    /// Keep at least this percentage of cpu, memory and each other requested resource free
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = parse_percent)]
    headroom: u8,

    /// Keep enough nodes for the pods of any one zone to fit in the others
    #[arg(long)]
    survive_zone_loss: bool,

    /// Keep enough nodes for every HorizontalPodAutoscaler to reach its maximum
    #[arg(long)]
    survive_peak: bool,

    /// Also move pods whose eviction leaves their workload with no Ready pod
    #[arg(long)]
    allow_downtime: bool,

    /// A label that holds each node's price, such as 0.38. The saving is then given in those units, and the nodes that cost most for their size go first
    #[arg(long, value_name = "LABEL")]
    price_label: Option<String>,

    /// The format of the output
    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,
}

fn parse_percent(text: &str) -> Result<u8, &'static str> {
    match text.trim_end_matches('%').parse() {
        Ok(percent @ ..100) => Ok(percent),
        _ => Err("expected a whole percentage from 0 to 99"),
    }
}

impl Consolidate {
    pub fn run(self) -> anyhow::Result<()> {
        manifests::check_stdin(self.cluster.snapshot.iter().chain(&self.config))?;
        let kinds = Related::FOR_MOVES.iter().chain([&Related::AUTOSCALERS]);
        let (loaded, mut notes) = Installation::load(&self.cluster, self.config.as_deref(), kinds)?;
        let inventory = &loaded.inventory;
        let settings = loaded.settings(inventory.pods().map(|(pod, _)| pod), &mut notes)?;
        let settings = loaded.with_default_scheduler(settings)?;
        let options = Options {
            nodes: self.nodes,
            headroom: self.headroom,
            survives_zone_loss: self.survive_zone_loss,
            survives_peak: self.survive_peak,
            allows_downtime: self.allow_downtime,
            price_label: self.price_label,
            with_scenarios: true,
            ..Options::default()
        };
        let progress = counting("Trying nodes, then replaying the plan", "");
        let mut plan = consolidate(settings, inventory, &options, Timestamp::now(), &progress)?;
        drop(progress);
        plan.notes.extend(notes);
        let commands = commands::for_plan(&plan, &self.cluster.kubectl_flags());
        let report = report::Report { plan, commands };
        self.output.print(&report, report::text, report::html)
    }
}
