//! The order in which one worker serves the lanes.

use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;

/// After this many jobs in a row have overtaken a lane, it goes first once.
const MAX_OVERTAKES: u8 = if UNDER_LOOM { 2 } else { 32 };

#[derive(Clone, Copy, Default)]
pub(super) struct Fairness {
    /// For `Low` and `Normal`, how many higher jobs in a row this worker has taken while that lane waited.
    overtakes: [u8; 2],
    before_last_choice: [u8; 2],
}

impl Fairness {
    /// Picks among the lanes that have an entry, which are given lowest first.
    #[inline(always)]
    pub(super) fn choose(
        &mut self,
        [low, normal, high]: [bool; Priority::COUNT],
    ) -> Option<Priority> {
        self.before_last_choice = self.overtakes;
        let [past_low, past_normal] = self.overtakes;
        let (choice, overtakes) = match (low, normal, high) {
            (false, true, false) => (Priority::Normal, [0, 0]),
            (true, false, false) => (Priority::Low, [0, 0]),
            (false, false, true) => (Priority::High, [0, 0]),
            (false, false, false) => return None,
            _ if normal && past_normal >= MAX_OVERTAKES => (Priority::Normal, [past_low + 1, 0]),
            _ if low && past_low >= MAX_OVERTAKES => (Priority::Low, [0, 0]),
            (_, _, true) => (Priority::High, [past_low + 1, past_normal + 1]),
            (_, _, false) => (Priority::Normal, [past_low + 1, 0]),
        };
        self.overtakes = [
            overtakes[0] * u8::from(low),
            overtakes[1] * u8::from(normal),
        ];
        Some(choice)
    }

    /// For a choice that led to no job, which overtakes nothing and uses up no turn.
    pub(super) fn undo(&mut self) {
        self.overtakes = self.before_last_choice;
    }
}
