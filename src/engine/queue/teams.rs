//! The share at which each team's units stand in the order.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::state::State;
use super::unit::{Rank, Unit};
use crate::cluster::Share;
use crate::model::Sym;

/// The teams that have units waiting.
#[derive(Default)]
pub(super) struct WaitingTeams {
    /// Each with the number of its units.
    teams: HashMap<Sym, (usize, Share)>,
    /// Whether some unit may not stand where its team's share and its own state put it.
    pub has_misplaced: bool,
}

impl WaitingTeams {
    pub fn join(&mut self, team: &Sym) -> Share {
        let (units, share) = self.teams.entry(team.clone()).or_default();
        *units += 1;
        *share
    }

    pub fn leave(&mut self, team: Sym) {
        if let Entry::Occupied(mut known) = self.teams.entry(team) {
            known.get_mut().0 -= 1;
            if known.get().0 == 0 {
                known.remove();
            }
        }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &Sym> {
        self.teams.keys()
    }

    pub fn share(&self, team: &Sym) -> Option<Share> {
        Some(self.teams.get(team)?.1)
    }

    /// Shares change with every bind, and moving thousands of units is dear. So unless `is_exact`,
    /// they are taken over only if they order the teams differently. Says whether they were.
    pub fn update(&mut self, shares: &HashMap<Sym, Share>, is_exact: bool) -> bool {
        let new = |team: &Sym| shares.get(team).copied().unwrap_or_default();
        let mut pairs = Vec::from_iter(self.teams.iter().map(|(team, (_, old))| (*old, new(team))));
        pairs.sort_unstable();
        let is_same = match is_exact {
            true => pairs.iter().all(|(old, new)| old == new),
            false => pairs
                .array_windows()
                .all(|[a, b]| a.0.cmp(&b.0) == a.1.cmp(&b.1)),
        };
        if !is_same {
            (self.teams.iter_mut()).for_each(|(team, (_, share))| *share = new(team));
            self.has_misplaced = true;
        }
        !is_same
    }

    /// A unit that has been given room stays where it is. That room counts towards its team's
    /// share, and the unit would otherwise fall behind and lose it again.
    pub fn place_of(&self, rank: Rank, unit: &Unit) -> Rank {
        let share = (unit.team.as_ref().and_then(|it| self.share(it))).unwrap_or_default();
        let share = match unit.state() {
            State::KeepingRoom(_) if unit.gang.as_ref().is_some_and(|it| it.keeping.is_firm) => {
                Share::default()
            }
            State::KeepingRoom(_) => share.of_keeper(),
            state if state.held().is_some() || unit.permit().is_some() => share.min(rank.share),
            _ => share,
        };
        Rank { share, ..rank }
    }
}
