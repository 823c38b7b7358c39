//! A value that is made at first use, without a lock.

use std::marker::PhantomData;
use std::{mem, ptr};

use crate::base::sync::WithMut as _;
use crate::base::sync::atomic::AtomicPtr;
use crate::base::sync::atomic::Ordering::{Acquire, SeqCst};

/// Unlike with a `OnceLock`, no thread waits for another: each makes a value, and the first one stays.
pub(crate) struct OnceBox<T> {
    value: AtomicPtr<T>,
    /// `Send` and `Sync` on the same terms as a `OnceLock`.
    _value: PhantomData<std::sync::OnceLock<Box<T>>>,
}

impl<T> Default for OnceBox<T> {
    #[inline]
    fn default() -> Self {
        Self::from(None)
    }
}

impl<T> OnceBox<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: a value stays until `take`, which needs `&mut self`. Acquire: pairs with `init`.
        unsafe { self.value.load(Acquire).as_ref() }
    }

    #[inline]
    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        let own = Box::into_raw(Box::new(make()));
        // SeqCst: releases to `get`, and a thread that fences later cannot miss the value.
        match self
            .value
            .compare_exchange(ptr::null_mut(), own, SeqCst, Acquire)
        {
            // SAFETY: as in `get`.
            Ok(_) => unsafe { &*own },
            // SAFETY: as in `get`, and no other thread has seen `own`.
            Err(first) => unsafe {
                drop(Box::from_raw(own));
                &*first
            },
        }
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<Box<T>> {
        let value = self
            .value
            .with_mut(|value| mem::replace(value, ptr::null_mut()));
        // SAFETY: the pointer came from a box, and has just been removed.
        (!value.is_null()).then(|| unsafe { Box::from_raw(value) })
    }
}

impl<T> From<Option<Box<T>>> for OnceBox<T> {
    #[inline]
    fn from(value: Option<Box<T>>) -> Self {
        Self {
            value: AtomicPtr::new(value.map_or(ptr::null_mut(), Box::into_raw)),
            _value: PhantomData,
        }
    }
}

impl<T> Drop for OnceBox<T> {
    #[inline]
    fn drop(&mut self) {
        self.take();
    }
}
