//! The parts of a job that are created only once others run, or have ended.

use foldhash::HashMap;

use crate::workload::Workload;

/// The pods of one role in one job.
#[derive(Default)]
struct JobStage {
    unplaced: usize,
    /// Indexes into the list of all pods. They are taken out when they end.
    pods: Vec<usize>,
}

/// Indexes into the stages.
struct PlaceInJob {
    own: usize,
    after: Vec<usize>,
    after_end_of: Vec<usize>,
}

#[derive(Default)]
pub struct Stages {
    stages: Vec<JobStage>,
    /// By workload.
    places: Vec<PlaceInJob>,
}

impl Stages {
    pub fn new(workloads: &[Workload]) -> Self {
        let mut indexes = HashMap::default();
        for workload in workloads {
            let count = indexes.len();
            indexes
                .entry((&workload.source, &workload.role))
                .or_insert(count);
        }
        let place = |workload: &Workload| {
            let of = |roles: &[String]| {
                let known = roles
                    .iter()
                    .filter_map(|it| indexes.get(&(&workload.source, it)));
                known.copied().collect()
            };
            PlaceInJob {
                own: indexes[&(&workload.source, &workload.role)],
                after: of(&workload.after),
                after_end_of: of(&workload.after_end_of),
            }
        };
        Self {
            places: workloads.iter().map(place).collect(),
            stages: indexes.iter().map(|_| JobStage::default()).collect(),
        }
    }

    pub fn note_wanted(&mut self, workload: usize, pod: usize) {
        let stage = &mut self.stages[self.places[workload].own];
        stage.unplaced += 1;
        stage.pods.push(pod);
    }

    /// Like the others below, it takes the index of any controller. Those of the input's workloads come first.
    pub fn note_placed(&mut self, controller: usize) {
        if let Some(place) = self.places.get(controller) {
            self.stages[place.own].unplaced -= 1;
        }
    }

    pub fn holds_back(&self, controller: usize) -> bool {
        let mut before = self
            .places
            .get(controller)
            .into_iter()
            .flat_map(|it| &it.after);
        before.any(|it| self.stages[*it].unplaced > 0)
    }

    /// For a controller that may begin: the pods that have ended by then, and have not been asked for yet.
    pub fn take_ended(&mut self, controller: usize) -> Vec<usize> {
        let before = self
            .places
            .get(controller)
            .into_iter()
            .flat_map(|it| &it.after_end_of);
        before
            .flat_map(|it| std::mem::take(&mut self.stages[*it].pods))
            .collect()
    }
}
