//! A plugin's answers for the last pod that it judged. Pods come in runs of replicas, and between
//! two of them few nodes change.

use super::{Cached, NodeId, Nodes};

const UNKNOWN: u8 = u8::MAX;

/// `Question` is all that the answers depend on, apart from each node and its pods.
#[derive(Default)]
pub struct Memo<Question>(Cached<State<Question>>);

#[derive(Default)]
struct State<Question> {
    question: Question,
    /// By node id.
    answers: Vec<u8>,
    read_at: u64,
}

impl<Question: Clone + Default + PartialEq + Send + 'static> Memo<Question> {
    /// Puts the answer for each of `ids` in `answers`. `work_out` does the same for the nodes that
    /// have none yet; it must be the same function on each call, and answer from 0 to 254.
    pub fn answer(
        &self,
        nodes: &Nodes,
        question: &Question,
        ids: &[NodeId],
        answers: &mut [i64],
        work_out: impl FnOnce(&[NodeId], &mut [i64]),
    ) {
        self.0.with(nodes, |state| {
            state.forget_outdated(nodes, question);
            let known = state.answers.as_mut_slice();
            let is_open = |id: &NodeId| known[id.index()] == UNKNOWN;
            let open: Vec<_> = ids.iter().copied().filter(is_open).collect();
            let fresh = &mut answers[..open.len()];
            work_out(&open, fresh);
            for (id, answer) in open.iter().zip(fresh) {
                debug_assert!((0..UNKNOWN.into()).contains(answer));
                known[id.index()] = *answer as u8;
            }
            for (id, answer) in ids.iter().zip(answers) {
                *answer = known[id.index()].into();
            }
        });
    }
}

impl<Question: Clone + PartialEq> State<Question> {
    fn forget_outdated(&mut self, nodes: &Nodes, question: &Question) {
        self.answers.resize(nodes.id_limit(), UNKNOWN);
        match nodes.journal().since(self.read_at) {
            Some(changed) if self.question == *question => {
                changed.for_each(|id| self.answers[id.index()] = UNKNOWN);
            }
            _ => {
                self.question.clone_from(question);
                self.answers.fill(UNKNOWN);
            }
        }
        self.read_at = nodes.journal().latest();
    }
}
