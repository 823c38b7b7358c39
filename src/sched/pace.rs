//! Times one thread's items, to choose how many it takes at once and how many workers it invites.

use std::mem;
use std::time::{Duration, Instant};

use crate::base::sync::UNDER_LOOM;
use crate::thread::ranges::MAX_CHUNK;

/// How long a piece should take.
const PIECE_TIME: Duration = Duration::from_micros(4);

/// How much work is worth inviting one more worker for.
const WORK_PER_WORKER: Duration = Duration::from_micros(16);

/// A chunk has at most one in this many of the items that are left, so the last few can be shared out.
pub(super) const TAPER: u32 = 8;

/// Under loom, pieces have two items and are always late.
pub(super) struct Pace {
    /// How many items the next piece should have.
    pub(super) wanted: u32,
    /// When the current piece began, and its length.
    piece: Option<(Instant, u32)>,
    /// The seconds that each item of the last piece took.
    last_item_time: f32,
}

impl Pace {
    pub(super) const UNKNOWN: Self = Self {
        wanted: 1,
        piece: None,
        last_item_time: 0.0,
    };

    /// One quick item says little about the next, so short pieces taper as chunks do.
    pub(super) fn piece_len(&self, left: u32) -> u32 {
        match self.wanted {
            _ if UNDER_LOOM => 2,
            few @ ..MAX_CHUNK => few.min(left / TAPER),
            many => many,
        }
    }

    pub(super) fn begin_piece(&mut self, len: u32) {
        self.piece = (!UNDER_LOOM).then(|| (Instant::now(), len));
    }

    pub(super) fn is_late(&self) -> bool {
        (self.piece).is_none_or(|(start, _)| start.elapsed() > 2 * PIECE_TIME)
    }

    /// Returns how many workers the items that are `left` are worth, or 0 if it is too soon to tell.
    pub(super) fn end_piece(&mut self, left: u32) -> u32 {
        let Some((start, len)) = self.piece else {
            return 0;
        };
        let time = start.elapsed();
        let item_time = time.as_secs_f32() / len as f32;
        // It grows through 1, 2, 8 and 128, so that a short loop reads the clock only a few times.
        let longest = self.wanted.saturating_pow(2).saturating_mul(2).min(1 << 20);
        self.wanted = ((PIECE_TIME.as_secs_f32() / item_time) as u32).clamp(1, longest);
        // A page fault or a cold cache slows one piece, so two must agree.
        let agreed = mem::replace(&mut self.last_item_time, item_time).min(item_time);
        match time < PIECE_TIME / 2 {
            true => 0,
            false => (left as f32 * agreed / WORK_PER_WORKER.as_secs_f32()) as u32,
        }
    }
}
