//! What the running code is a part of: which job, scopes and keys, and whether those are cancelled.
//!
//! A lineage is a list of [`Link`]s, innermost first, each in the stack frame of the call that added
//! it. Unlike a thread's context, it follows the work: a stolen half and a scoped job run under the
//! lineage of the code that made them, which is waiting for them.

use std::iter;

use super::context::Innermost;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::Acquire;

/// A bit that is set once some work has been cancelled.
#[derive(Clone, Copy)]
pub(crate) struct CancelFlag<'a> {
    word: &'a AtomicU64,
    mask: u64,
}

impl<'a> CancelFlag<'a> {
    #[inline]
    pub(crate) fn new(word: &'a AtomicU64, mask: u64) -> Self {
        Self { word, mask }
    }

    #[inline]
    pub(crate) fn is_raised(self) -> bool {
        // Acquire: pairs with whoever sets the bit, so that a job sees why it was cancelled.
        self.word.load(Acquire) & self.mask != 0
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Link<'a> {
    /// A job with a handle, or a scope.
    Flag(CancelFlag<'a>),
    /// The start of a pool's own work, with the flag that a discard raises. Flags further out belong
    /// to a waiter that happens to run this work, and do not apply to it.
    Root(CancelFlag<'a>),
    /// A job of a key, which the address of its table and a number name for as long as it has jobs.
    Key(usize, u64),
}

struct Node<'a> {
    link: Link<'a>,
    parent: Lineage<'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct Lineage<'a>(Option<&'a Node<'a>>);

impl Lineage<'_> {
    pub(super) const EMPTY: Self = Self(None);

    /// # Safety
    ///
    /// The caller uses the lineage only until the call that made it current returns.
    #[inline]
    pub(super) unsafe fn current() -> Self {
        // SAFETY: only `install` sets this, to a node that outlives that call.
        Self(unsafe { Innermost::Lineage.get::<Node<'_>>().as_ref() })
    }

    #[inline]
    pub(crate) fn with_current<R>(access: impl FnOnce(Lineage<'_>) -> R) -> R {
        // SAFETY: `install` encloses this call. `access` takes any lifetime, so it cannot keep the lineage.
        access(unsafe { Lineage::current() })
    }

    /// Calls `f` with a lineage that has one more link.
    #[inline]
    pub(crate) fn extend<R>(self, link: Link<'_>, f: impl FnOnce(Lineage<'_>) -> R) -> R {
        f(Lineage(Some(&Node { link, parent: self })))
    }

    /// Calls `f` with this as the current lineage.
    ///
    /// # Safety
    ///
    /// The current thread has no private half, since a half takes its lineage when it is offered.
    #[inline]
    pub(crate) unsafe fn install<R>(self, f: impl FnOnce() -> R) -> R {
        Innermost::Lineage.set(self.0, f)
    }

    #[inline]
    fn links(&self) -> impl Iterator<Item = &Link<'_>> {
        iter::successors(self.0, |node| node.parent.0).map(|node| &node.link)
    }

    #[inline]
    pub(crate) fn is_cancelled(self) -> bool {
        for link in self.links() {
            match link {
                Link::Flag(flag) if flag.is_raised() => return true,
                Link::Root(flag) => return flag.is_raised(),
                Link::Flag(_) | Link::Key(..) => {}
            }
        }
        false
    }

    /// Whether a job of this key cannot end before the code of this lineage has.
    pub(crate) fn is_under(self, table: usize, number: u64) -> bool {
        self.links()
            .any(|link| matches!(link, Link::Key(t, n) if (*t, *n) == (table, number)))
    }
}
