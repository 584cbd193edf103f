//! An expression with its results cached by what it reads.
//!
//! Nodes that look alike to the expression form a class, and so do pods. It runs once for each
//! pair of classes; after that a node costs two array look-ups.

use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value as Json, json};

use super::facts::{self, Reads};
use crate::cel::{self, Program, Value};
use crate::cluster::{Cached, ColumnValues, NodeId};
use crate::framework::{Cycle, NodeView};
use crate::model::{LoadSource, Measure, NeededField};
use crate::plugins::policy::load::Meter;

const MAX_POD_CLASSES: usize = 512;
const MAX_POD_CLASS_BYTES: usize = 4 << 20;
/// Classes that no node is in any more are dropped once there are this many more than nodes.
const SPARE_NODE_CLASSES: usize = 4096;
/// What one expression may spend on all the nodes of one attempt.
const COST_PER_CYCLE: u64 = 5_000_000;

#[derive(Clone, Copy)]
pub enum Yields {
    /// 1 for true and 0 for false.
    Verdict,
    /// From 0 to 100.
    Score,
}

/// `None` for an error.
pub type Outcome = Option<u8>;

pub struct Expression {
    program: Program,
    yields: Yields,
    of_pod: Reads,
    of_node: Reads,
    classes: Cached<Classes>,
}

#[derive(Default)]
struct Classes {
    of_nodes: ColumnValues<u32>,
    node_numbers: HashMap<String, u32>,
    node_values: Arc<Vec<Value>>,
    pods: HashMap<String, Arc<PodClass>>,
    pod_bytes: usize,
}

struct PodClass {
    value: Value,
    /// For each class of nodes, once it has been asked about.
    outcomes: Mutex<Vec<Option<Outcome>>>,
}

impl Expression {
    pub fn compile(source: &str, yields: Yields) -> Result<Self, String> {
        let program =
            Program::compile(source, &["pod", "node"]).map_err(|error| error.to_string())?;
        program.reads().iter().try_for_each(facts::check)?;
        let expression = Self {
            of_pod: Reads::new(&program, "pod"),
            of_node: Reads::new(&program, "node"),
            classes: Cached::default(),
            program,
            yields,
        };
        if expression.program.reads().is_empty() {
            let nothing = Value::from(&json!({}));
            expression.run(&nothing, &nothing)?;
        }
        Ok(expression)
    }

    pub fn needed_fields(&self, by: &str) -> Vec<NeededField> {
        let reads = self.program.exact_reads().iter();
        Vec::from_iter(reads.flat_map(|read| facts::needed_fields(read, by)))
    }

    pub fn reads_pod(&self) -> bool {
        !self.of_pod.is_empty()
    }

    /// As much of a pod as the expression reads.
    pub fn excerpt_of(&self, pod: &Json) -> Json {
        self.of_pod.excerpt(pod)
    }

    pub fn reads_load(&self) -> bool {
        self.of_node.touch(&["load"])
    }

    /// Whether the pods on a node can change the result.
    pub fn reads_occupants(&self) -> bool {
        ["requested", "podCount", "load"]
            .iter()
            .any(|field| self.of_node.touch(&[field]))
    }

    fn run(&self, pod: &Value, node: &Value) -> Result<u8, String> {
        let variables = [("pod", pod), ("node", node)];
        let result = match self.yields {
            Yields::Verdict => self.program.test(&variables).map(f64::from),
            Yields::Score => self.program.number(&variables),
        };
        match result.map_err(|error| error.to_string())? {
            number if number.is_nan() => Err("the result is not a number".to_owned()),
            number => Ok(number.clamp(0.0, 100.0).round() as u8),
        }
    }

    /// `pod` is the cycle's pod, as [`facts::pod`] gives it.
    pub fn prepare<'a>(
        &'a self,
        cycle: Cycle<'a>,
        pod: &Json,
        source: Option<&'a LoadSource>,
    ) -> Prepared<'a> {
        let nodes = cycle.nodes();
        let source = source.filter(|_| self.reads_load());
        let meters = source.map(|source| Measure::ALL.map(|it| Meter::new(source, it, cycle)));
        let meters: Vec<_> = meters.into_iter().flatten().collect();
        self.classes.with(nodes, |classes| {
            if classes.node_values.len() > 2 * nodes.id_limit() + SPARE_NODE_CLASSES {
                *classes = Classes::default();
            }
            let epoch = meters.iter().map(Meter::stamp).max().unwrap_or(0);
            let class_of = classes.of_nodes.read_at(nodes, cycle.now, epoch, |id| {
                let (node, lapse) = self.of_node.node(&NodeView::new(nodes, id), &meters);
                let entry = classes.node_numbers.entry(node.to_string());
                let number = entry.or_insert_with(|| {
                    Arc::make_mut(&mut classes.node_values).push(Value::from(&node));
                    classes.node_values.len() as u32 - 1
                });
                (*number, lapse)
            });
            Prepared {
                expression: self,
                pod: classes.of_pod(&self.of_pod.excerpt(pod)),
                node_values: classes.node_values.clone(),
                budget: Cell::new(COST_PER_CYCLE),
                class_of,
                meters,
            }
        })
    }
}

impl Classes {
    fn of_pod(&mut self, excerpt: &Json) -> Arc<PodClass> {
        let key = excerpt.to_string();
        let class = self.pods.get(&key).cloned().unwrap_or_else(|| {
            if self.pods.len() >= MAX_POD_CLASSES || self.pod_bytes > MAX_POD_CLASS_BYTES {
                (self.pods, self.pod_bytes) = Default::default();
            }
            let class = Arc::new(PodClass {
                value: excerpt.into(),
                outcomes: Mutex::default(),
            });
            self.pod_bytes += key.len();
            self.pods.insert(key, class.clone());
            class
        });
        class.outcomes.lock().resize(self.node_values.len(), None);
        class
    }
}

/// An expression during one cycle.
pub struct Prepared<'a> {
    pub expression: &'a Expression,
    pod: Arc<PodClass>,
    class_of: Arc<Vec<u32>>,
    node_values: Arc<Vec<Value>>,
    meters: Vec<Meter<'a>>,
    budget: Cell<u64>,
}

impl Prepared<'_> {
    pub fn outcome(&self, node: &NodeView) -> Outcome {
        if node.is_altered() && self.expression.reads_occupants() {
            self.spend_on(&self.value_of(node))?.ok()
        } else {
            self.table().outcome(node.id)
        }
    }

    /// For judging many nodes as they are, under one lock.
    pub fn table(&self) -> Table<'_> {
        Table {
            prepared: self,
            class_of: &self.class_of,
            outcomes: self.pod.outcomes.lock(),
        }
    }

    /// Why there is no result for a node, or else what the expression read of it.
    pub fn describe(&self, node: &NodeView) -> String {
        const LONGEST: usize = 300;
        let (read, _) = self.expression.of_node.node(node, &self.meters);
        match self.spend_on(&(&read).into()) {
            Some(Ok(_)) => format!("false for node {:.LONGEST$}", read.to_string()),
            Some(Err(error)) => error,
            None => format!(
                "it costs more than {COST_PER_CYCLE} steps over all nodes, and ran out before this one; simplify it, or read fewer fields that differ between nodes"
            ),
        }
    }

    fn value_of(&self, node: &NodeView) -> Value {
        Value::from(&self.expression.of_node.node(node, &self.meters).0)
    }

    /// `None` once the budget is spent.
    #[cold]
    fn spend_on(&self, node: &Value) -> Option<Result<u8, String>> {
        let budget = Some(self.budget.get()).filter(|&budget| budget > 0)?;
        let (result, cost) = cel::with_cost(|| self.expression.run(&self.pod.value, node));
        self.budget.set(budget.saturating_sub(cost));
        Some(result)
    }
}

pub struct Table<'a> {
    prepared: &'a Prepared<'a>,
    class_of: &'a [u32],
    outcomes: MutexGuard<'a, Vec<Option<Outcome>>>,
}

impl Table<'_> {
    #[inline]
    pub fn outcome(&mut self, node: NodeId) -> Outcome {
        let class = self.class_of[node.index()] as usize;
        let known = &mut self.outcomes[class];
        if known.is_none() {
            let node = &self.prepared.node_values[class];
            *known = self.prepared.spend_on(node).map(Result::ok);
        }
        known.flatten()
    }

    /// Whether every class of nodes is known to give an outcome that `accepts` takes.
    pub fn all(&self, accepts: impl Fn(Outcome) -> bool) -> bool {
        self.outcomes.iter().all(|it| it.is_some_and(&accepts))
    }
}
