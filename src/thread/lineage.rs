//! What the running code is a part of: which job, scopes and keys, and whether those are cancelled.
//!
//! A lineage is a list of [`Link`]s, innermost first, each in the stack frame of the call that added
//! it. Unlike a thread's context, it follows the work: a stolen half and a scoped job run under the
//! lineage of the code that made them, which is waiting for them.
//!
//! `is_cancelled` reads the nearest few flags every time. For the rest, each node remembers the answer
//! until anything in the process is cancelled, so the cost does not grow with the depth.

use std::iter;
use std::sync::atomic as native;

use super::context::Innermost;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// How many links are read directly. No model has more, so the rest need not be visible to loom.
const NEAR: usize = 8;

/// Goes up after each cancel of work that may be running.
static EPOCH: native::AtomicU64 = native::AtomicU64::new(1);

/// A node's `checked`, once it is known to be cancelled.
const CANCELLED: u64 = u64::MAX;

/// For a thread that has set a flag's bit itself.
pub(crate) fn note_cancel() {
    // Release: pairs with the Acquire in `Node::is_cancelled`, which then sees the flag.
    EPOCH.fetch_add(1, Release);
}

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

    /// Returns whether this call is the first.
    pub(crate) fn raise(self) -> bool {
        // AcqRel: releases to `is_raised`. A later call acquires the flag, for its own `note_cancel`.
        let is_first = self.word.fetch_or(self.mask, AcqRel) & self.mask == 0;
        note_cancel();
        is_first
    }

    #[inline]
    pub(crate) fn is_raised(self) -> bool {
        // Acquire: pairs with whoever sets the bit, so that a job sees why it was cancelled.
        self.word.load(Acquire) & self.mask != 0
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Link<'a> {
    /// A job with a handle, a scope or a loop.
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
    /// The last epoch in which no flag was raised from here outwards, or `CANCELLED`.
    checked: native::AtomicU64,
}

impl Node<'_> {
    /// Whether the lineage is cancelled, if this link alone decides that.
    #[inline]
    fn verdict(&self) -> Option<bool> {
        match self.link {
            Link::Flag(flag) => flag.is_raised().then_some(true),
            Link::Root(flag) => Some(flag.is_raised()),
            Link::Key(..) => None,
        }
    }

    #[inline(never)]
    fn is_cancelled(&self) -> bool {
        // Acquire: pairs with `note_cancel`.
        let (epoch, lineage, mut unknown) = (EPOCH.load(Acquire), Lineage(Some(self)), 0);
        // Acquire: pairs with the Release below, so that a job sees why it was cancelled.
        let is_cancelled = lineage
            .nodes()
            .find_map(|node| match node.checked.load(Acquire) {
                CANCELLED => Some(true),
                checked if checked >= epoch => Some(false),
                _ => {
                    unknown += 1;
                    node.verdict()
                }
            })
            == Some(true);
        for node in lineage.nodes().take(unknown) {
            (node.checked).fetch_max(if is_cancelled { CANCELLED } else { epoch }, Release);
        }
        is_cancelled
    }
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
        let (parent, checked) = (self, native::AtomicU64::new(0));
        f(Lineage(Some(&Node {
            link,
            parent,
            checked,
        })))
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
    fn nodes(&self) -> impl Iterator<Item = &Node<'_>> {
        iter::successors(self.0, |node| node.parent.0)
    }

    #[inline]
    pub(crate) fn is_cancelled(self) -> bool {
        let mut nodes = self.nodes();
        let near = nodes.by_ref().take(NEAR).find_map(Node::verdict);
        near.unwrap_or_else(|| nodes.next().is_some_and(Node::is_cancelled))
    }

    /// How many jobs of this key cannot end before the code of this lineage has.
    pub(crate) fn jobs_of_key(self, table: usize, number: u64) -> usize {
        let is_of_key =
            |node: &&Node<'_>| matches!(node.link, Link::Key(t, n) if (t, n) == (table, number));
        self.nodes().filter(is_of_key).count()
    }
}
