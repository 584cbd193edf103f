//! The extender protocol's requests and replies.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::name_list;
use crate::engine::{Proposal, Victim};
use crate::model::{FieldError, Node, Pod, api_struct, decode};

/// Above what the API server accepts for any object.
const MAX_POD_BYTES: usize = 4 << 20;

/// Borrowed from the body unless it has escapes.
#[derive(Deserialize, Serialize)]
pub struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> From<&'a str> for Name<'a> {
    fn from(name: &'a str) -> Self {
        Self(name.into())
    }
}

impl AsRef<str> for Name<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

api_struct! {
    struct NodesRequest<'a> {
        pod: Option<&'a RawValue>,
        nodes: Option<NodeList<'a>>,
        node_names: Option<Vec<Name<'a>>>,
    }

    #[derive(Serialize)]
    pub struct NodeList<'a> {
        items: Vec<&'a RawValue>,
    }

    struct Named {
        metadata: NamedMeta,
    }

    struct NamedMeta {
        name: String,
        uid: String,
    }

    struct PreemptRequest<'a> {
        pod: Option<&'a RawValue>,
        node_name_to_victims: BTreeMap<String, Option<Victims<'a>>>,
        node_name_to_meta_victims: BTreeMap<String, Option<Victims<'a>>>,
    }

    struct Victims<'a> {
        pods: Vec<&'a RawValue>,
        num_pdb_violations: usize,
    }

    struct MetaPod {
        uid: String,
    }
}

pub fn read_pod(json: Option<&RawValue>) -> anyhow::Result<Arc<Pod>> {
    let json = json.context("the request has no Pod")?.get();
    ensure!(
        json.len() <= MAX_POD_BYTES,
        "the Pod is larger than the limit of {} MiB",
        MAX_POD_BYTES >> 20
    );
    let pod = Pod::from_json(json).map_err(|error| error.under("Pod"))?;
    Ok(Arc::new(pod))
}

/// A filter or prioritize request, in either form.
pub struct ExtenderArgs<'a> {
    pub pod: Arc<Pod>,
    /// The readable Node objects' names first, then the bare ones.
    pub names: Vec<Name<'a>>,
    pub nodes: Vec<Arc<Node>>,
    /// The JSON of each of `nodes`; `None` if the request has no list of objects.
    pub objects: Option<Vec<&'a RawValue>>,
    pub has_names: bool,
    pub unreadable: Vec<(String, FieldError)>,
}

impl<'a> ExtenderArgs<'a> {
    pub fn read(json: &'a str) -> anyhow::Result<Self> {
        if let Some((rest, names)) = name_list::split_off(json, MAX_POD_BYTES) {
            let request: NodesRequest = decode(&rest)?;
            if request.nodes.is_none() {
                return Ok(Self::of_names(read_pod(request.pod)?, names));
            }
        }
        let request: NodesRequest = decode(json)?;
        let has_names = request.node_names.is_some() || request.nodes.is_none();
        let names = request.node_names.unwrap_or_default();
        let mut offer = Self {
            has_names,
            ..Self::of_names(read_pod(request.pod)?, names)
        };
        if let Some(list) = request.nodes {
            offer.add_objects(list.items);
        }
        Ok(offer)
    }

    fn of_names(pod: Arc<Pod>, names: Vec<Name<'a>>) -> Self {
        Self {
            pod,
            names,
            nodes: Vec::new(),
            objects: None,
            has_names: true,
            unreadable: Vec::new(),
        }
    }

    fn add_objects(&mut self, mut objects: Vec<&'a RawValue>) {
        objects.retain(|json| match Node::from_json(json.get()) {
            Ok(node) => {
                self.nodes.push(Arc::new(node));
                true
            }
            Err(error) => {
                let named = decode::<Named>(json.get()).unwrap_or_default();
                self.unreadable.push((named.metadata.name, error));
                false
            }
        });
        let readable = self.nodes.iter().map(|node| node.name.as_str());
        let unreadable = self.unreadable.iter().map(|(name, _)| name.as_str());
        let described = foldhash::HashSet::from_iter(readable.clone().chain(unreadable));
        self.names.retain(|name| !described.contains(name.as_ref()));
        self.names
            .splice(..0, readable.map(|name| Name(name.to_owned().into())));
        self.objects = Some(objects);
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FilterReply<'a> {
    pub nodes: Option<NodeList<'a>>,
    pub node_names: Option<Vec<&'a str>>,
    #[serde(serialize_with = "as_map")]
    pub failed_nodes: Vec<(&'a str, Cow<'a, str>)>,
    #[serde(serialize_with = "as_map")]
    pub failed_and_unresolvable_nodes: Vec<(&'a str, Cow<'a, str>)>,
    pub error: &'a str,
}

fn as_map<S: Serializer>(pairs: &[(&str, Cow<str>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, reason)| (name, reason)))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostScore<'a> {
    pub host: &'a str,
    pub score: i64,
}

pub fn read_preempt(json: &str) -> anyhow::Result<(Arc<Pod>, Vec<Proposal>)> {
    let request: PreemptRequest = decode(json)?;
    let (of_pods, mut of_uids) = (
        request.node_name_to_victims,
        request.node_name_to_meta_victims,
    );
    of_uids.retain(|node, _| !of_pods.contains_key(node));
    let unknown = |uid: String| Victim {
        uid: uid.into(),
        pod: None,
    };
    let whole = |json: &RawValue| match Pod::from_json(json.get()) {
        Ok(pod) => Ok(Victim {
            uid: pod.uid.clone(),
            pod: Some(Arc::new(pod)),
        }),
        // The cache may know the pod all the same.
        Err(_) => decode::<Named>(json.get()).map(|named| unknown(named.metadata.uid)),
    };
    let bare = |json: &RawValue| decode::<MetaPod>(json.get()).map(|meta| unknown(meta.uid));
    let mut all = proposals(of_pods, whole).map_err(|error| error.under("NodeNameToVictims"))?;
    all.extend(proposals(of_uids, bare).map_err(|error| error.under("NodeNameToMetaVictims"))?);
    Ok((read_pod(request.pod)?, all))
}

fn proposals(
    by_node: BTreeMap<String, Option<Victims>>,
    read_victim: impl Fn(&RawValue) -> Result<Victim, FieldError>,
) -> Result<Vec<Proposal>, FieldError> {
    let proposal = |(node, list): (String, Option<Victims>)| {
        let list = list.unwrap_or_default();
        let victims: Result<_, _> = list.pods.into_iter().map(&read_victim).collect();
        Ok(Proposal {
            victims: victims.map_err(|error| error.under(&node))?,
            violations: list.num_pdb_violations,
            node,
        })
    };
    by_node.into_iter().map(proposal).collect()
}

pub fn preempt_reply(proposals: Vec<Proposal>) -> Value {
    let entry = |proposal: Proposal| {
        let pods = Vec::from_iter(proposal.victims.iter().map(|it| json!({"UID": it.uid})));
        let victims = json!({"Pods": pods, "NumPDBViolations": proposal.violations});
        (proposal.node, victims)
    };
    json!({"NodeNameToMetaVictims": Value::from_iter(proposals.into_iter().map(entry))})
}
