//! The events that nodesift records on pods.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use kube::core::Request;

use super::{Api, ApiError, encode};
use crate::model::Pod;

fn reference(pod: &Pod) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        namespace: Some(pod.namespace.to_string()),
        name: Some(pod.name.to_string()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}

fn normal(action: &str, note: String) -> Event {
    Event {
        type_: Some("Normal".to_owned()),
        action: Some(action.to_owned()),
        note: Some(note),
        ..Event::default()
    }
}

impl Api {
    /// As kube-scheduler words and signs it, for whatever reads these events. Its name is fixed, so
    /// a second try fails with 409.
    pub async fn report_scheduled(&self, pod: &Pod, bound_at: Timestamp) -> Result<(), ApiError> {
        let node = pod.node_name.as_deref().unwrap_or_default();
        let mut event = Event {
            event_time: Some(MicroTime(bound_at)),
            reporting_controller: Some(pod.spec.scheduler_name.to_string()),
            ..normal("Binding", format!("Successfully assigned {pod} to {node}"))
        };
        event.metadata.name = Some(format!("scheduled-{}", pod.uid));
        self.record(pod, "Scheduled", event).await
    }

    pub async fn report_preempted(
        &self,
        victim: &Pod,
        preemptor: &Pod,
        node: &str,
    ) -> Result<(), ApiError> {
        let note = format!("Preempted by pod {} on node {node}", preemptor.uid);
        let event = Event {
            related: Some(reference(preemptor)),
            ..normal("Preempting", note)
        };
        self.record(victim, "Preempted", event).await
    }

    pub async fn report_move(&self, pod: &Pod, to: &str, reason: &str) -> Result<(), ApiError> {
        let event = normal("Moving", format!("Moving to node {to}, {reason}"));
        self.record(pod, "Moving", event).await
    }

    pub async fn report_protected(&self, pod: &Pod, reason: &str) -> Result<(), ApiError> {
        let note = format!("Marked so that no autoscaler evicts it, because {reason}");
        self.record(pod, "Protected", normal("Protecting", note))
            .await
    }

    pub async fn report_order(&self, pod: &Pod, reason: &str, note: &str) -> Result<(), ApiError> {
        self.note(pod, "Normal", reason, note).await
    }

    pub async fn warn(&self, pod: &Pod, reason: &str, note: &str) -> Result<(), ApiError> {
        self.note(pod, "Warning", reason, note).await
    }

    async fn note(&self, pod: &Pod, type_: &str, reason: &str, note: &str) -> Result<(), ApiError> {
        const LONGEST_NOTE: usize = 1024;
        let event = Event {
            type_: Some(type_.to_owned()),
            action: Some("Scheduling".to_owned()),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].to_owned()),
            ..Event::default()
        };
        self.record(pod, reason, event).await
    }

    async fn record(&self, pod: &Pod, reason: &str, mut event: Event) -> Result<(), ApiError> {
        if event.metadata.name.is_none() {
            event.metadata.generate_name = Some(reason.to_lowercase() + "-");
        }
        let event = Event {
            event_time: event.event_time.or(Some(MicroTime(Timestamp::now()))),
            reporting_controller: event.reporting_controller.or(Some("nodesift".to_owned())),
            reporting_instance: Some("nodesift".to_owned()),
            reason: Some(reason.to_owned()),
            regarding: Some(reference(pod)),
            ..event
        };
        let events = Request::new(Event::url_path(&(), Some(&pod.namespace)));
        let request = events.create(&Default::default(), encode(&event)?)?;
        self.write(request, self.deadline()).await.map(drop)
    }
}
