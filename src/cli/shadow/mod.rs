//! `nodesift shadow`.

mod report;

use std::io::Write;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{bail, ensure};

use super::cluster::{ClusterArgs, block_on};
use super::output::Format;
use super::terminal::{count, printable};
use super::{Shutdown, load_config, logging, shutdown_signal};
use crate::app::shadow::Observer;
use crate::kube::Connection;
use crate::tools::shadow::{Objection, Report};

const PROGRESS_EVERY: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[command(mut_arg("snapshot", |snapshot| snapshot.hide(true)))]
pub struct Shadow {
    /// The nodesift config to try [default: kube-scheduler's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Stop after this long, such as 30m or 7d [default: at Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,

    /// The format of the final summary. With json and html, the lines printed along the way go to standard error
    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,
}

impl Shadow {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(
            self.cluster.snapshot.is_empty(),
            "shadow follows a live cluster; to try a config on a snapshot, use `simulate --compare`"
        );
        logging::start_warnings();
        let (found, shutdown) = block_on(self.observe())?;
        let config = (self.config.as_deref())
            .map_or_else(|| "the default config".to_owned(), crate::files::name);
        let text = |found: &_| report::text(found, &config);
        self.output
            .print(&found, text, |found| report::html(found, &config))?;
        // A Job would take status 0 for the whole run, and start no other pod.
        if let (Some(Shutdown::Terminated), Some(duration)) = (shutdown, self.duration) {
            let duration = humantime::format_duration(duration);
            bail!(
                "terminated before --duration {duration} was over, so the summary covers only part of it"
            );
        }
        Ok(())
    }

    /// Also returns the signal that ended it, if one did.
    async fn observe(&self) -> anyhow::Result<(Report, Option<Shutdown>)> {
        let config = load_config(self.config.as_deref())?;
        let mut interrupted = pin!(shutdown_signal()?);
        let start = async {
            let connection = Connection::open(self.cluster.target()?.clone()).await?;
            Observer::start(connection, &config).await
        };
        let mut observer = tokio::select! {
            observer = start => observer?,
            _ = &mut interrupted => bail!("stopped before the cluster had been read"),
        };
        let (nodes, pods) = observer.size();
        let (nodes, pods) = (count(nodes, "node"), count(pods, "pod"));
        let line = format!(
            "Watching {nodes} and {pods}. Nothing is written; Ctrl-C ends the run and prints a summary."
        );
        self.say(&line);

        let mut tell = |objection: &Objection| self.say(&report::objection_line(objection));
        let mut ended = pin!(tokio::time::sleep(self.duration.unwrap_or(Duration::MAX)));
        loop {
            let (is_last, shutdown) = tokio::select! {
                failure = observer.follow(&mut tell) => match failure? {},
                () = tokio::time::sleep(PROGRESS_EVERY) => (false, None),
                () = &mut ended => (true, None),
                shutdown = &mut interrupted => (true, Some(shutdown)),
            };
            let found = observer.report(is_last, &mut tell)?;
            if is_last {
                return Ok((found, shutdown));
            }
            self.say(&report::progress_line(&found));
        }
    }

    /// A reader that has gone must not cost the summary.
    fn say(&self, line: &str) {
        let line = printable(line).replace('\n', " ");
        let _ = match self.output {
            Format::Text => writeln!(std::io::stdout(), "{line}"),
            _ => writeln!(std::io::stderr(), "{line}"),
        };
    }
}
