//! The three priorities.

/// How urgent a job is. Workers take jobs of a higher priority first.
///
/// See [`ThreadPool::with_priority`](crate::ThreadPool::with_priority) for the rules and an
/// example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// For bulk work, which can wait.
    Low,
    /// The priority of a new pool.
    #[default]
    Normal,
    /// For urgent work.
    High,
}

impl Priority {
    pub(crate) const COUNT: usize = 3;

    pub(crate) const HIGHEST_FIRST: [Self; Self::COUNT] = [Self::High, Self::Normal, Self::Low];

    #[inline]
    pub(crate) fn index(self) -> usize {
        self as usize
    }

    pub(crate) fn from_index(index: usize) -> Self {
        Self::HIGHEST_FIRST[Self::COUNT - 1 - index]
    }
}
