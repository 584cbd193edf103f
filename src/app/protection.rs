//! Keeping the autoscalers' opt-out marks on the pods that need them, and on no others.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::App;
use super::actions::report;
use super::search_thread::SearchThread;
use crate::cluster::Cluster;
use crate::engine::{Reasons, Remark};
use crate::framework::Profile;
use crate::kube::{Api, ApiError};
use crate::metrics::METRICS;
use crate::model::{Pod, REVISION_HASH, Sym, Uid};
use crate::sandbox::ScaleDown;

const PAUSE: Duration = Duration::from_secs(1);
/// How often the search is repeated on a cluster that has not changed, if a policy reads the time or the load of nodes.
const QUIET_PAUSE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// How many pods are written to at once, and between two pauses.
const WRITES: (usize, usize) = (4, 200);

/// A controller's UID and, for a StatefulSet, its revision.
type Template = (Uid, Option<Sym>);
/// The JSON of one pod of each template. The cache keeps none for a pod that runs.
type Documents = HashMap<Template, Arc<str>>;

fn template_of(pod: &Pod) -> Template {
    let owner = pod.controller.as_ref().map(|it| it.uid.as_str().into());
    let revision = pod.labels.text(REVISION_HASH).map(Sym::new);
    (owner.unwrap_or_else(|| pod.uid.clone()), revision)
}

impl App {
    pub(super) async fn protect(&self, thread: SearchThread) -> Infallible {
        let Some(api) = self.api() else {
            return std::future::pending().await;
        };
        let name = &self.identity.name;
        let refused = Mutex::new(None);
        // The search may take long, and members of gangs do not wait for it.
        tokio::select! {
            biased;
            never = self.search(&api, name, &refused, thread) => never,
            never = self.keep_marks(&api, name, &refused) => never,
        }
    }

    async fn search(
        &self,
        api: &Api,
        name: &Sym,
        refused: &Mutex<Option<Reasons>>,
        thread: SearchThread,
    ) -> Infallible {
        let (mut last, mut documents) = (None, Arc::default());
        loop {
            sleep(PAUSE).await;
            let (settings, generation) = (self.settings(), self.engine().cluster().generation());
            if !self.may_act_on_cache() {
                (last, *refused.lock()) = (None, None);
                continue;
            }
            let kept_room = match settings.autoscalers.add_nodes {
                true => self.engine().kept_room(),
                false => Vec::new(),
            };
            if !settings.autoscalers.protect
                || (kept_room.is_empty() && !settings.has_lasting_policy())
            {
                (last, *refused.lock()) = (None, Some(Reasons::new()));
                continue;
            }
            let is_timed = settings.profiles.iter().any(Profile::changes_with_time);
            if last.is_some_and(|(then, at): (_, Instant)| {
                then == generation && (!is_timed || at.elapsed() < QUIET_PAUSE)
            }) {
                continue;
            }
            let (started, now) = (Instant::now(), self.now());
            let (fork, is_own) = {
                let engine = self.engine();
                (engine.fork(), engine.looks_after(name))
            };
            let locked_for = started.elapsed();
            if settings.needed_fields().next().is_some() {
                match read_documents(api, unlike_pods(&fork.cluster, &is_own), &documents).await {
                    Ok(fresh) => documents = Arc::new(fresh),
                    Err(error) => {
                        warn!(error = ?error.to_string(), "cannot read the pods that Rules judge, so their marks stay as they are");
                        sleep(RETRY_AFTER).await;
                        continue;
                    }
                }
            }
            let (documents, searched_from) = (documents.clone(), Instant::now());
            let search = move || {
                let document = |pod: &Pod| documents.get(&template_of(pod)).cloned();
                ScaleDown::new(fork, &is_own, &document, now)
                    .minding(kept_room)
                    .pods_to_protect()
            };
            let found = thread.run(search).await;
            (last, *refused.lock()) = (Some((generation, started)), found);
            let took = searched_from.elapsed();
            METRICS.protection_duration.observe(took.as_secs_f64());
            sleep((10 * took).max(200 * locked_for)).await;
        }
    }

    async fn keep_marks(
        &self,
        api: &Api,
        name: &Sym,
        refused: &Mutex<Option<Reasons>>,
    ) -> Infallible {
        let (mut failed, mut needless) = (HashMap::<Uid, Instant>::default(), HashSet::default());
        loop {
            sleep(PAUSE).await;
            if !self.may_act_on_cache() {
                METRICS.protected_pods.set(0);
                continue;
            }
            let (mut remarks, protected) = {
                let engine = self.engine();
                let remarks = engine.remarks(name, refused.lock().as_ref());
                (remarks, engine.protected_pods(name).count())
            };
            METRICS.protected_pods.set(protected as i64);
            failed.retain(|_, at| at.elapsed() < RETRY_AFTER);
            remarks.retain(|it| !failed.contains_key(&it.pod.uid));
            // A new mark may stand in for an old one, so that comes off a round later.
            let needless_now = remarks.iter().filter(|it| it.reason.is_none());
            let before = std::mem::replace(
                &mut needless,
                needless_now.map(|it| it.pod.uid.clone()).collect(),
            );
            remarks.retain(|it| it.reason.is_some() || before.contains(&it.pod.uid));
            remarks.truncate(WRITES.1);
            for some in remarks.chunks(WRITES.0) {
                let results = join_all(some.iter().map(|it| write(api, it, name))).await;
                let refused = some.iter().zip(results).filter(|(_, is_done)| !is_done);
                failed.extend(refused.map(|(it, _)| (it.pod.uid.clone(), Instant::now())));
            }
        }
    }
}

/// Says whether the pod may be written to again at once.
async fn write(api: &Api, Remark { pod, reason }: &Remark, name: &str) -> bool {
    match api.protect(pod, reason.as_ref().map(|_| name)).await {
        Ok(false) => {}
        Ok(true) => {
            debug!(pod = ?pod.to_string(), ?reason, "changed a pod's marks for autoscalers");
            if let Some(reason) = reason {
                let recorded = api.report_protected(pod, reason).await;
                recorded.unwrap_or_else(|error| report(pod, "record an event", &error));
            }
        }
        Err(error) if error.is(409) => {}
        Err(error) => {
            report(pod, "change its marks for autoscalers", &error);
            return false;
        }
    }
    true
}

/// One running pod of each template.
fn unlike_pods(cluster: &Cluster, is_own: impl Fn(&Pod) -> bool) -> HashMap<Template, Arc<Pod>> {
    let nodes = cluster.nodes();
    let pods = nodes.ids().flat_map(|id| nodes.pods(id));
    let pods = pods.filter(|it| is_own(it) && !it.belongs_to_node() && !it.status.terminating);
    pods.map(|it| (template_of(it), it.clone())).collect()
}

async fn read_documents(
    api: &Api,
    pods: HashMap<Template, Arc<Pod>>,
    known: &Documents,
) -> Result<Documents, ApiError> {
    let mut documents = Documents::default();
    for (key, pod) in pods {
        let document = match known.get(&key) {
            Some(known) => known.clone(),
            None => match api.read_json(&pod).await {
                Err(error) if error.is(404) => continue,
                json => json?.into(),
            },
        };
        documents.insert(key, document);
    }
    Ok(documents)
}
