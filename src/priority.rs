//! The three priorities, and a value for each.

use crate::once_box::OnceBox;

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

/// A value for each priority. Only `Normal` has one until the others are enabled, so a pool that does
/// not use them pays for neither.
pub(crate) struct ByPriority<T> {
    normal: T,
    low_and_high: OnceBox<[T; 2]>,
}

impl<T> ByPriority<T> {
    pub(crate) fn new(normal: T) -> Self {
        Self {
            normal,
            low_and_high: OnceBox::new(),
        }
    }

    pub(crate) fn enable(&self, make: impl Fn() -> T) {
        self.low_and_high.get_or_init(|| [make(), make()]);
    }

    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        self.low_and_high.get().is_some()
    }

    #[inline]
    pub(crate) fn normal(&self) -> &T {
        &self.normal
    }

    #[inline]
    pub(crate) fn get(&self, priority: Priority) -> &T {
        if priority == Priority::Normal {
            return &self.normal;
        }
        let others = self.low_and_high.get().expect("priorities are enabled");
        &others[usize::from(priority == Priority::High)]
    }

    pub(crate) fn others(&self) -> impl Iterator<Item = &T> {
        self.low_and_high.get().into_iter().flatten()
    }

    /// The values that exist, with that of `Normal` last.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Priority, &T)> {
        let others = [Priority::Low, Priority::High]
            .into_iter()
            .zip(self.others());
        others.chain([(Priority::Normal, &self.normal)])
    }

    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }
}
