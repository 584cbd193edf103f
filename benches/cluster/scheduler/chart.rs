//! The results as a bar chart.

use clap::ValueEnum;

use super::report::Results;
use super::setup::{CLIENT_RATE_LIMIT, Setup};
use super::workload::Workload;
use crate::support::Spread;

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 20.0;
const BARS_START: f64 = 160.0;
const LONGEST_BAR: f64 = 470.0;
const ROW: f64 = 22.0;

pub fn svg(results: &Results) -> String {
    let rates = |workload| {
        let rate = move |setup| Some((setup, results.rate(workload, setup)?));
        Setup::AS_SHOWN.into_iter().filter_map(rate)
    };
    let workloads = Workload::value_variants().iter().copied();
    let fastest = workloads.clone().flat_map(rates).map(|(_, rate)| rate.most);
    let scale = LONGEST_BAR / fastest.fold(1.0, f64::max);

    let title = format!("Pods scheduled per second on {} nodes", results.nodes);
    let note = format!(
        "Median and range of the rounds. Client rate limit: {CLIENT_RATE_LIMIT} requests a second."
    );
    let mut shapes = vec![
        text(MARGIN, 30.0, r#"font-size="17" font-weight="bold""#, &title),
        text(MARGIN, 50.0, r##"fill="#59636e""##, &note),
    ];
    let mut y = 50.0;
    for workload in workloads.filter(|&workload| rates(workload).next().is_some()) {
        y += 1.6 * ROW;
        shapes.push(text(MARGIN, y, r#"font-weight="bold""#, workload.title()));
        for (setup, rate) in rates(workload) {
            y += ROW;
            let against_stock = results.ratio(workload, setup, Setup::Stock);
            let label = match against_stock.filter(|_| setup != Setup::Stock) {
                Some(ratio) => format!("{:.0} ({:.2}×)", rate.median, ratio.median),
                None => format!("{:.0}", rate.median),
            };
            shapes.extend([
                text(BARS_START - 8.0, y, r#"text-anchor="end""#, setup.title()),
                bar(y, rate, scale, colour(setup)),
                text(BARS_START + rate.most * scale + 8.0, y, "", &label),
            ]);
        }
    }
    let height = (y + MARGIN).ceil();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328" role="img">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" fill="#ffffff"/>
{}
</svg>
"##,
        shapes.join("\n")
    )
}

fn colour(setup: Setup) -> &'static str {
    match setup {
        Setup::Stock => "#8c959f",
        Setup::Advise => "#e08a1e",
        Setup::Decide => "#8fbdec",
        Setup::Batch => "#2f7ed8",
        Setup::BatchFail => "#6f42c1",
        Setup::BatchAllNodes => "#1b4c84",
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{content}</text>"#)
}

/// A bar to the median, with a whisker over the range.
fn bar(baseline: f64, rate: Spread, scale: f64, colour: &str) -> String {
    let (top, middle, length) = (baseline - 13.0, baseline - 5.0, rate.median * scale);
    let [from, to] = [rate.least, rate.most].map(|rate| BARS_START + rate * scale);
    format!(
        r##"<rect x="{BARS_START}" y="{top:.0}" width="{length:.1}" height="16" fill="{colour}"/>
<path d="M{from:.1} {middle:.0}v4v-8v4H{to:.1}v4v-8" fill="none" stroke="#1f2328"/>"##
    )
}
