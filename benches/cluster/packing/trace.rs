//! Nodes and tasks: Alibaba's trace from a folder, or generated ones like it.

use std::path::Path;

use serde_json::Value;

pub const GPU: &str = "nvidia.com/gpu";

/// Millicores, MiB and GPUs.
#[derive(Clone, Copy)]
pub struct Size(pub [u64; 3]);

pub struct Trace {
    pub nodes: Vec<Size>,
    pub lists: Vec<(&'static str, Vec<Size>)>,
}

impl Size {
    pub fn without_gpus(self) -> Self {
        Self([self.0[0], self.0[1], 0])
    }

    fn amounts(self) -> impl Iterator<Item = (&'static str, String)> {
        let all = ["cpu", "memory", GPU]
            .into_iter()
            .zip(["m", "Mi", ""])
            .zip(self.0);
        all.filter(|(_, amount)| *amount > 0)
            .map(|((name, unit), amount)| (name, format!("{amount}{unit}")))
    }

    pub fn node(self, name: &str) -> Value {
        self.amounts()
            .fold(lab::node(name), |node, (name, amount)| {
                node.allocatable(name, &amount)
            })
            .into()
    }

    pub fn pod(self, name: &str) -> Value {
        self.amounts()
            .fold(lab::pod(name), |pod, (name, amount)| {
                pod.request(name, &amount).limit(name, &amount)
            })
            .into()
    }
}

impl Trace {
    /// In both kinds of file, the three amounts follow the name.
    pub fn read(folder: &Path) -> Self {
        let sizes = |name: &str| {
            let file = folder.join(format!("openb_{name}.csv"));
            let text = std::fs::read_to_string(&file)
                .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
            let size = |line: &str| {
                let mut amounts = line
                    .split(',')
                    .skip(1)
                    .map(|amount| amount.trim().parse().expect("a number"));
                Size([(); 3].map(|()| amounts.next().expect("three amounts")))
            };
            text.lines().skip(1).map(size).collect()
        };
        let lists = ["default", "multigpu50", "cpu250"]
            .map(|name| (name, sizes(&format!("pod_list_{name}"))));
        Self {
            nodes: sizes("node_list_gpu_node"),
            lists: lists.into(),
        }
    }

    pub fn generate() -> Self {
        let mut dice = fastrand::Rng::with_seed(1);
        let node = |index| {
            Size(if index % 2 == 0 {
                [96_000, 393_216, 8]
            } else {
                [64_000, 262_144, 2]
            })
        };
        let task = |_| {
            let gpus = match dice.u32(..100) {
                0..15 => 0,
                15..93 => 1,
                93..96 => 2,
                96..98 => 4,
                _ => 8,
            };
            let scale = u64::max(gpus, 1);
            Size([
                2000 * dice.u64(2..7) * scale,
                8192 * dice.u64(1..6) * scale,
                gpus,
            ])
        };
        Self {
            nodes: (0..1000).map(node).collect(),
            lists: vec![("generated", (0..300).map(task).collect())],
        }
    }
}
