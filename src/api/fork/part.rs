//! The pieces into which a loop cuts its items. All of this is public in name only.

use std::marker::PhantomData;
use std::{mem, ptr};

/// Some adjacent items. Dropping it drops those that it owns.
pub trait Part: Send + Sized {
    type Item;

    /// It saturates, and is otherwise exact. `map_collect` relies on that.
    fn len(&self) -> usize;

    /// Removes the first `count` items, which it must have.
    fn split_front(&mut self, count: usize) -> Self;

    /// For a part whose length has not saturated.
    fn into_items(self) -> impl Iterator<Item = Self::Item>;
}

impl<'a, T: Sync> Part for &'a [T] {
    type Item = &'a T;

    #[inline]
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        let front;
        (front, *self) = self.split_at(count);
        front
    }

    #[inline]
    fn into_items(self) -> impl Iterator<Item = &'a T> {
        self.iter()
    }
}

impl<'a, T: Send> Part for &'a mut [T] {
    type Item = &'a mut T;

    #[inline]
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        let front;
        (front, *self) = mem::take(self).split_at_mut(count);
        front
    }

    #[inline]
    fn into_items(self) -> impl Iterator<Item = &'a mut T> {
        self.iter_mut()
    }
}

impl<A: Part, B: Part> Part for (A, B) {
    type Item = (A::Item, B::Item);

    #[inline]
    fn len(&self) -> usize {
        self.0.len().min(self.1.len())
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        (self.0.split_front(count), self.1.split_front(count))
    }

    #[inline]
    fn into_items(self) -> impl Iterator<Item = Self::Item> {
        self.0.into_items().zip(self.1.into_items())
    }
}

/// Owns adjacent values, but not their memory.
pub struct Owned<T> {
    start: *mut T,
    len: usize,
    _values: PhantomData<T>,
}

// SAFETY: nothing else reaches the values.
unsafe impl<T: Send> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// The caller gives up the `len` values at `start`, whose memory outlives this and its parts.
    #[inline]
    pub(super) unsafe fn new(start: *mut T, len: usize) -> Self {
        Self {
            start,
            len,
            _values: PhantomData,
        }
    }

    /// # Safety
    ///
    /// The place after the last value is in the same buffer, and is the caller's to fill.
    #[inline]
    pub(super) unsafe fn push(&mut self, value: T) {
        // SAFETY: that place is within the buffer, and holds no value.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
    }

    /// # Safety
    ///
    /// `next` is in the same buffer, and begins where this ends.
    #[inline]
    pub(super) unsafe fn append(mut self, next: Self) -> Self {
        debug_assert!(self.start.wrapping_add(self.len) == next.start);
        self.len += next.release();
        self
    }

    /// Leaves the values to the caller, and returns how many there are.
    #[inline]
    pub(super) fn release(mut self) -> usize {
        mem::take(&mut self.len)
    }
}

impl<T> Iterator for Owned<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        let first = self.start;
        // SAFETY: there was a first value, which this no longer owns.
        unsafe {
            self.start = first.add(1);
            Some(first.read())
        }
    }
}

impl<T> Drop for Owned<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this owns the values.
        unsafe { ptr::slice_from_raw_parts_mut(self.start, self.len).drop_in_place() };
    }
}

impl<T: Send> Part for Owned<T> {
    type Item = T;

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        assert!(count <= self.len);
        let start = self.start;
        self.len -= count;
        // SAFETY: the first `count` values pass to the new part.
        unsafe {
            self.start = start.add(count);
            Self::new(start, count)
        }
    }

    #[inline]
    fn into_items(self) -> impl Iterator<Item = T> {
        self
    }
}

pub trait Integer: Copy + Send + PartialOrd {
    /// How far `end` is above this.
    fn distance(self, end: Self) -> u128;

    /// It wraps, which can only happen past the last item of a range.
    fn plus(self, count: usize) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline]
            fn distance(self, end: Self) -> u128 {
                self.abs_diff(end) as u128
            }

            #[inline]
            fn plus(self, count: usize) -> Self {
                self.wrapping_add(count as Self)
            }
        }
    )*};
}

integers!(
    u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize
);

pub struct Integers<T> {
    first: T,
    count: u128,
}

impl<T> Integers<T> {
    pub(super) fn new(first: T, count: u128) -> Self {
        Self { first, count }
    }
}

impl<T: Integer> Part for Integers<T> {
    type Item = T;

    #[inline]
    fn len(&self) -> usize {
        self.count.try_into().unwrap_or(usize::MAX)
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        let front = Self::new(self.first, count as u128);
        *self = Self::new(self.first.plus(count), self.count - count as u128);
        front
    }

    #[inline]
    fn into_items(self) -> impl Iterator<Item = T> {
        (0..self.len()).map(move |offset| self.first.plus(offset))
    }
}
