//! The API server as one replica reaches it: it refuses, delays, and loses requests and replies.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::autoscaler;
use super::judge::{self, Decision};
use super::moves;
use super::objects::node_json;
use super::protection;
use super::replica::Replica;
use super::world::{Sim, World};
use crate::engine::RELEASED_FROM;
use crate::kube::{ApiError, Exchange};
use crate::model::json::text;
use crate::model::protection::DO_NOT_DISRUPT;
use crate::planner::DELETION_COST;

pub struct Link {
    pub sim: Sim,
    pub replica: Weak<Replica>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Refuse(u16),
    Swallow,
    LoseReply,
    /// It lands even after its client has given up, or has been killed.
    Delay(Duration),
}

struct Call {
    method: Method,
    /// The parts of the path from the resource on.
    path: Vec<String>,
    query: String,
    body: Value,
    /// For a Binding or a delete.
    decision: Option<Decision>,
    sent_at: Instant,
}

fn failure(code: u16, message: &str) -> Result<String, ApiError> {
    Err(ApiError::Status {
        code,
        message: message.to_owned(),
    })
}

impl Exchange for Link {
    fn exchange<'a>(
        &'a self,
        request: &'a Request<Vec<u8>>,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<String, ApiError>> {
        // The tasks of a killed process get no further.
        let Some(replica) = self.replica.upgrade().filter(|it| it.is_alive()) else {
            return std::future::pending().boxed();
        };
        let exchange = {
            let replica = replica.clone();
            async move { self.carry(&replica, request, deadline).await }
        };
        replica.unless_stopped(exchange).boxed()
    }
}

impl Link {
    async fn carry(
        &self,
        replica: &Arc<Replica>,
        request: &Request<Vec<u8>>,
        deadline: Instant,
    ) -> Result<String, ApiError> {
        if !replica.is_alive() {
            return std::future::pending().await;
        }
        if Instant::now() >= deadline {
            return Err(ApiError::NoAnswer("timed out".to_owned()));
        }
        let is_resource = |part: &&str| {
            [
                "pods",
                "nodes",
                "poddisruptionbudgets",
                "priorityclasses",
                "leases",
                "events",
                "replicasets",
            ]
            .contains(part)
        };
        let path = request
            .uri()
            .path()
            .split('/')
            .skip_while(|part| !is_resource(part));
        let mut call = Call {
            method: request.method().clone(),
            path: path.map(str::to_owned).collect(),
            query: request.uri().query().unwrap_or_default().to_owned(),
            body: serde_json::from_slice(request.body()).unwrap_or_default(),
            decision: None,
            sent_at: Instant::now(),
        };
        let fault = self.send(replica, &mut call);
        let sim = self.sim.clone();
        let reply = tokio::spawn(async move {
            sleep(if let Fault::Delay(delay) = fault {
                delay
            } else {
                sim.millis(1..8)
            })
            .await;
            let reply = match fault {
                Fault::Refuse(code) => failure(code, "refused"),
                Fault::Swallow => std::future::pending().await,
                _ => call.answer(&sim, &mut sim.lock()),
            };
            sleep(Duration::from_millis(1)).await;
            match fault {
                Fault::LoseReply => Err(ApiError::NoAnswer("lost".to_owned())),
                _ => reply,
            }
        });
        let reply = timeout_at(deadline, reply).await;
        reply.map_or_else(
            |_| Err(ApiError::NoAnswer("timed out".to_owned())),
            Result::unwrap,
        )
    }

    fn send(&self, replica: &Arc<Replica>, call: &mut Call) -> Fault {
        let world = &mut *self.sim.lock();
        let delay = Duration::from_millis(world.rng.u64(200..14_000));
        let faults = [
            Fault::Refuse(503),
            Fault::Refuse(429),
            Fault::Swallow,
            Fault::LoseReply,
            Fault::Delay(delay),
        ];
        let fault = match world.rng.u8(..100) < world.failing_requests {
            true => world.rng.choice(faults).unwrap(),
            false => Fault::None,
        };
        if text(&call.body, "/reason").contains("Node") {
            world.note(format!("event: {}", call.body["note"]));
        }
        if text(&call.body, "/note").contains("to make room") {
            world.count("a move that makes room");
        }
        if call.method == Method::GET || call.path[0] == "events" {
            return fault;
        }
        if let Some(write) = autoscaler::Write::of(call.path.get(1), &call.body) {
            let (host, name) = (replica.host, call.path.get(1));
            world.note(format!(
                "nodesift {host} sends for {name:?}: {} {write:?} ({fault:?})",
                call.method
            ));
            judge::write_sent(&self.sim, world, replica);
            return fault;
        }
        let (name, node) = (&call.path[1], text(&call.body, "/target/name"));
        let what = match call.method {
            _ if let Some(write) = call.move_write() => moves::write_sent(world, write),
            _ if let Some(is_set) = call.pin() => protection::write_sent(world, name, is_set),
            Method::POST => format!("bind to {node}"),
            Method::DELETE if call.is_dry_run() => "dry run".to_owned(),
            Method::DELETE => "delete".to_owned(),
            // The mark gives the time of the real clock.
            _ if call.body.to_string().contains("lastTransitionTime") => "MARK".to_owned(),
            _ => call
                .body
                .get("status")
                .map_or("wake".to_owned(), |it| format!("{:.80}", it.to_string())),
        };
        world.note(format!(
            "nodesift {} sends for {name}: {what} ({fault:?})",
            replica.host
        ));
        judge::write_sent(&self.sim, world, replica);
        call.decision = match call.method {
            _ if call.move_write().is_some() => None,
            Method::POST => Some(judge::binding_sent(world, replica, name, node)),
            Method::DELETE if !call.is_dry_run() => Some(judge::delete_sent(world, replica, name)),
            _ => None,
        };
        fault
    }
}

impl Call {
    fn is_dry_run(&self) -> bool {
        self.body.get("dryRun").is_some()
    }

    /// Whether it sets the autoscalers' marks or takes them off.
    fn pin(&self) -> Option<bool> {
        (self.body["metadata"]["annotations"].get(DO_NOT_DISRUPT)).map(Value::is_string)
    }

    fn move_write(&self) -> Option<moves::Write> {
        match self.body["metadata"]["labels"].get(RELEASED_FROM) {
            Some(Value::Null) => Some(moves::Write::Restore),
            Some(_) => Some(moves::Write::Release),
            None if self.body["metadata"]["annotations"][DELETION_COST].is_string() => {
                Some(moves::Write::Cost)
            }
            None => (self.body["kind"] == "Eviction").then_some(moves::Write::Evict),
        }
    }

    fn answer(mut self, sim: &Sim, world: &mut World) -> Result<String, ApiError> {
        let list = |items: Vec<Value>| Ok(json!({"items": items}).to_string());
        match self.path[0].as_str() {
            "events" | "priorityclasses" | "replicasets" => return list(Vec::new()),
            "poddisruptionbudgets" => return list(vec![world.budget.json()]),
            "nodes" => {
                let named = world
                    .nodes
                    .iter()
                    .filter(|(name, _)| self.query.ends_with(*name));
                return list(
                    named
                        .map(|(name, is_cordoned)| node_json(name, *is_cordoned))
                        .collect(),
                );
            }
            "leases" => {
                let Some((holder, renewed)) = &world.lease else {
                    return failure(404, "no such Lease");
                };
                let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": format!("{renewed:.6}")});
                return Ok(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {}, "spec": spec}).to_string());
            }
            _ => {}
        }
        if let Some(write) = autoscaler::Write::of(self.path.get(1), &self.body) {
            let reply = autoscaler::land(world, write, &self.method, self.path.get(1), &self.body);
            return reply.or_else(|code| failure(code, "refused"));
        }
        let name = self.path[1].clone();
        let Some(pod) = world.pods.get(&name).cloned() else {
            return failure(404, "no such pod");
        };
        let mut named = [
            "/metadata",
            "/preconditions",
            "/deleteOptions/preconditions",
        ]
        .into_iter()
        .filter_map(|at| self.body.pointer(at)?.get("resourceVersion"));
        let current = pod.version.to_string();
        if named.any(|version| *version != current) {
            return failure(409, "the pod has changed");
        }
        match (self.method.clone(), self.decision.take()) {
            (Method::GET, _) => {}
            _ if let Some(write) = self.move_write() => {
                moves::land(world, &pod, write, self.sent_at)
                    .or_else(|code| failure(code, "refused").map(drop))?
            }
            (Method::POST, _) if pod.node.is_some() => return failure(409, "the pod is bound"),
            (Method::POST, Some(decision)) => judge::bind(
                sim,
                world,
                &pod,
                text(&self.body, "/target/name"),
                &decision,
            ),
            (Method::DELETE, _) if pod.spec.is_undeletable => {
                return failure(403, "admission refuses");
            }
            (Method::DELETE, None) => {}
            (Method::DELETE, Some(decision)) => judge::evict(sim, world, &pod, &decision),
            _ => self.patch(world, &name),
        }
        Ok(world.pods.get(&name).unwrap_or(&pod).json())
    }

    fn patch(&self, world: &mut World, name: &str) {
        let (status, condition) = (&self.body["status"], &self.body["status"]["conditions"][0]);
        let pin = self.pin();
        world.edit(name, |pod| {
            pod.is_pinned = pin.unwrap_or(pod.is_pinned);
            if let Some(node) = status.get("nominatedNodeName") {
                pod.nominated = node.as_str().map(str::to_owned);
            }
            match (condition["type"].as_str(), condition["reason"].as_str()) {
                (Some("DisruptionTarget"), reason) => {
                    pod.marked_at = reason.map(|_| Instant::now());
                    pod.mark_message = text(condition, "/message").to_owned();
                }
                (Some(_), None) => pod.failure = None,
                (Some(_), Some(reason)) => pod
                    .failure
                    .iter_mut()
                    .for_each(|(old, _)| *old = reason.to_owned()),
                (None, _) => {}
            }
        });
    }
}
