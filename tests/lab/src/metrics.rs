//! Reading a Prometheus text page.

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of a metric's series that have all these labels; `None` if there is none.
    pub fn find(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let values = self.0.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ',']
                    .iter()
                    .any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let wanted = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            wanted.then(|| value.parse::<f64>().expect("a metric's value"))
        });
        values.reduce(|sum, value| sum + value)
    }

    /// A counter, which is 0 until its labels are first used.
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.find(name, labels).unwrap_or(0.0) as u64
    }

    /// A metric that must be there, summed over its labels.
    #[track_caller]
    pub fn value(&self, name: &str) -> f64 {
        let Some(value) = self.find(name, &[]) else {
            panic!("no metric {name}")
        };
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_chosen_by_whole_name_and_whole_label() {
        let page = "# HELP a x\na{k=\"x y\",j=\"1\"} 1\na{kk=\"x y\"} 2\na_total 4\n";
        let metrics = Metrics(page.into());
        assert_eq!(metrics.value("a"), 3.0);
        assert_eq!(metrics.count("a", &[("k", "x y"), ("j", "1")]), 1);
        assert_eq!(metrics.value("a_total"), 4.0);
        assert_eq!(metrics.find("a_", &[]), None);
    }
}
