//! What a thread can wait for while it helps, and which work it may then help with.

/// Work that one thread may wait for: its half, all of its scope or loop, or a job that it has spawned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    /// The index of that thread's record.
    pub(crate) waiter: usize,
    /// Unique while the work lasts, and never 0. It lies in a level, or is that of a job's task.
    pub(super) address: usize,
    pub(super) is_job: bool,
}

impl Place {
    pub(crate) fn job(waiter: usize, address: usize) -> Self {
        let is_job = true;
        Self {
            waiter,
            address,
            is_job,
        }
    }

    /// For a place that descends from `older`. A thread must end its newer halves, scopes and loops before
    /// it can wait for anything older. It need not join a job, so a job hides only other jobs.
    fn hides(self, older: Self) -> bool {
        self.waiter == older.waiter && (older.is_job || !self.is_job)
    }
}

/// Where the work on a new level comes from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// The places from which it was stolen, if it was.
    pub(crate) places: &'a [Place],
    /// Those of the level that it was stolen from, or else of the level around it.
    pub(crate) ancestors: &'a [Place],
}

impl Origin<'_> {
    pub(crate) const NONE: Self = Self {
        places: &[],
        ancestors: &[],
    };

    /// The new level's *ancestors*: the places that cannot end before its work has, nearest first. Each
    /// thread has at most two among them, however deep the work is.
    #[inline]
    pub(super) fn write_ancestors(self, list: &mut Vec<Place>) {
        list.clear();
        for &place in self.places {
            list.push(place);
        }
        for &older in self.ancestors {
            if !self.places.iter().any(|place| place.hides(older)) {
                list.push(older);
            }
        }
    }
}
