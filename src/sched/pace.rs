//! Times one thread's items, to choose how many it takes at once and how many workers it invites.

use std::mem;
use std::time::{Duration, Instant};

use crate::base::sync::UNDER_LOOM;
use crate::thread::ranges::MAX_CHUNK;

/// How long a piece should take at first, and at most.
const PIECE_TIME: Duration = Duration::from_micros(4);
const MAX_PIECE_TIME: Duration = Duration::from_micros(32);

/// How much work is worth inviting one more worker for.
const WORK_PER_WORKER: Duration = Duration::from_micros(16);

/// The most items to take at once when this many are `left`. The last 16 go one at a time, so that they can be
/// shared out however slow they turn out to be.
#[inline]
pub(super) fn taper(left: u32) -> u32 {
    (left.saturating_sub(16) / 2).max(1)
}

/// Under loom, pieces have two items and are always late.
pub(super) struct Pace {
    /// How many items the next piece should have.
    pub(super) wanted: u32,
    /// How many the current piece has.
    pub(super) len: u32,
    /// When that began.
    start: Option<Instant>,
    /// The seconds that each item of the last piece took.
    last_item_time: f32,
}

impl Pace {
    pub(super) const UNKNOWN: Self = Self {
        wanted: 1,
        len: 0,
        start: None,
        last_item_time: 0.0,
    };

    /// One quick item says little about the next, so short pieces taper as chunks do.
    pub(super) fn piece_len(&self, left: u32) -> u32 {
        match self.wanted {
            _ if UNDER_LOOM => 2,
            few @ ..MAX_CHUNK => few.min(taper(left)),
            many => many,
        }
    }

    /// Whether a whole chunk fits in a piece, once that is known.
    pub(super) fn is_quick(&self) -> Option<bool> {
        match self.wanted {
            1 => Some(false),
            MAX_CHUNK.. => Some(true),
            _ => None,
        }
    }

    /// How many items would take this long. It is too many if that is not known.
    pub(super) fn items_in(&self, time: Duration) -> u32 {
        (time.as_secs_f32() / self.last_item_time) as u32
    }

    pub(super) fn restart(&mut self) {
        self.start = (!UNDER_LOOM).then(Instant::now);
    }

    pub(super) fn is_late(&self) -> bool {
        self.start
            .is_none_or(|start| start.elapsed() > 2 * PIECE_TIME)
    }

    /// Returns how many workers the items that are `left` are worth, or 0 if it is too soon to tell.
    pub(super) fn end_piece(&mut self, left: u32) -> u32 {
        let Some(start) = &mut self.start else {
            return 0;
        };
        let now = Instant::now();
        let time = now - mem::replace(start, now);
        let item_time = time.as_secs_f32() / self.len as f32;
        if time < PIECE_TIME && self.len < self.wanted.min(MAX_CHUNK) {
            // The piece was cut short, and its time is mostly overhead.
            return 0;
        }
        // Quick items can be handed back at any chunk, so their pieces may go on growing.
        let aim = match self.len {
            ..MAX_CHUNK => PIECE_TIME,
            _ => (2 * time).clamp(PIECE_TIME, MAX_PIECE_TIME),
        };
        // It grows through 1, 8 and 512, so that a short loop reads the clock only a few times.
        let longest = self.wanted.saturating_pow(2).saturating_mul(8).min(1 << 20);
        self.wanted = ((aim.as_secs_f32() / item_time) as u32).clamp(1, longest);
        // A page fault or a cold cache slows one piece, so two must agree.
        let agreed = mem::replace(&mut self.last_item_time, item_time).min(item_time);
        match time < PIECE_TIME / 2 {
            true => 0,
            false => (left as f32 * agreed / WORK_PER_WORKER.as_secs_f32()) as u32,
        }
    }
}
