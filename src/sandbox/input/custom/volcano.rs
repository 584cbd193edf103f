//! Volcano's Job.

use super::field::{Field, Parts};
use crate::model::dialect::VOLCANO_TASK;
use crate::model::json::{entry, items, set_default, text};

pub fn volcano_job(spec: &Field) -> Parts {
    let scheduler = spec.value["schedulerName"].as_str().unwrap_or("volcano");
    let class = &spec.value["priorityClassName"];
    let pods = |(index, task): (usize, &Field)| {
        let name = &volcano_task_name(task, index);
        let mut part = (task.role(name, task.count("replicas", 0)?))
            .label("volcano.sh/job-name", spec.object_name())
            .label("volcano.sh/job-namespace", spec.namespace())
            .label(
                "volcano.sh/queue-name",
                spec.value["queue"].as_str().unwrap_or("default"),
            )
            .label(VOLCANO_TASK, name);
        let needed = task.list("dependsOn.name", false)?;
        part.after = Vec::from_iter(needed.iter().map(|it| text(it.value, "").to_owned()));
        for (index, volume) in items(spec.value, "/volumes").iter().enumerate() {
            match text(volume, "/volumeClaimName") {
                "" => part.mount(
                    &format!("{}-pvc-{index}", spec.object_name()),
                    volume.get("volumeClaim"),
                ),
                claim => part.mount(claim, None),
            }
        }
        let pod = entry(part.template(), &["spec"]);
        set_default(pod, &["schedulerName"], scheduler);
        set_default(pod, &["priorityClassName"], class.clone());
        Ok(part)
    };
    let tasks = spec.list("tasks", true)?;
    tasks.iter().enumerate().map(pods).collect()
}

pub fn volcano_task_name(task: &Field, index: usize) -> String {
    match text(task.value, "/name") {
        "" => format!("default{index}"),
        name => name.to_owned(),
    }
}
