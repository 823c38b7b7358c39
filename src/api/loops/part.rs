//! How a loop reaches its items by index. All of this is public in name only.
//!
//! # Access rule
//!
//! A part is only a view, and can be copied. Among all views of the same items, each item is *taken* at most
//! once: by `item`, `into_chunk` or `drop_items`, before the buffer that it came with has gone.

use std::marker::PhantomData;
use std::ops::Range;
use std::{ptr, slice};

use crate::base::unwind::defer;

/// A view of some adjacent items.
pub trait Part: Copy + Send + Sync {
    type Item;
    type Chunk;

    fn len(self) -> u128;

    /// The first `count` items, or all if there are fewer, and whatever comes after them.
    fn split_at(self, count: u128) -> (Self, Self);

    /// # Safety
    ///
    /// The index is below the length, and the caller may take that item (the access rule).
    unsafe fn item(self, index: usize) -> Self::Item;

    /// # Safety
    ///
    /// The part is the front of a split, is not empty, and the caller may take all its items.
    unsafe fn into_chunk(self) -> Self::Chunk;

    /// Drops the items that the part owns, even if a destructor panics.
    ///
    /// # Safety
    ///
    /// The caller may take them all.
    #[inline]
    unsafe fn drop_items(self) {}
}

/// Takes some items of a part in order, and drops those that are left.
pub(super) struct Drain<P: Part> {
    part: P,
    indexes: Range<usize>,
}

impl<P: Part> Drain<P> {
    /// # Safety
    ///
    /// As for `Part::item`, for each of the indexes.
    #[inline]
    pub(super) unsafe fn new(part: P, indexes: Range<usize>) -> Self {
        Self { part, indexes }
    }
}

impl<P: Part> Iterator for Drain<P> {
    type Item = P::Item;

    #[inline]
    fn next(&mut self) -> Option<P::Item> {
        // SAFETY: this may take each of its indexes, and gives each up as it does.
        self.indexes
            .next()
            .map(|index| unsafe { self.part.item(index) })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl<P: Part> ExactSizeIterator for Drain<P> {}

impl<P: Part> Drop for Drain<P> {
    #[inline]
    fn drop(&mut self) {
        if !self.indexes.is_empty() {
            let (_, rest) = self.part.split_at(self.indexes.start as u128);
            // SAFETY: these are the items that this has not taken.
            unsafe { rest.split_at(self.indexes.len() as u128).0.drop_items() };
        }
    }
}

/// Adjacent values in memory. `A` is `&[T]`, `&mut [T]` or `Vec<T>`, and says how they are taken.
pub struct Slice<T, A> {
    start: *mut T,
    len: usize,
    _access: PhantomData<A>,
}

impl<T, A> Clone for Slice<T, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, A> Copy for Slice<T, A> {}

// SAFETY: each value goes to one thread (the access rule), which is as if a piece of `A` were sent there.
unsafe impl<T, A: Send> Send for Slice<T, A> {}
// SAFETY: as above.
unsafe impl<T, A: Send> Sync for Slice<T, A> {}

impl<T, A> Slice<T, A> {
    /// # Safety
    ///
    /// The caller has the `len` values at `start` in the way that `A` says, and gives them up.
    #[inline]
    pub(super) unsafe fn new(start: *mut T, len: usize) -> Self {
        let _access = PhantomData;
        Self {
            start,
            len,
            _access,
        }
    }
}

macro_rules! slice_basics {
    () => {
        #[inline]
        fn len(self) -> u128 {
            self.len as u128
        }

        #[inline]
        fn split_at(self, count: u128) -> (Self, Self) {
            let count = count.min(self.len()) as usize;
            let (start, len) = (self.start.wrapping_add(count), self.len - count);
            (Self { len: count, ..self }, Self { start, len, ..self })
        }
    };
}

impl<'a, T: Sync> Part for Slice<T, &'a [T]> {
    type Item = &'a T;
    type Chunk = &'a [T];

    slice_basics!();

    #[inline]
    unsafe fn item(self, index: usize) -> &'a T {
        // SAFETY: the index is in bounds, and the values are borrowed for `'a`.
        unsafe { &*self.start.add(index) }
    }

    #[inline]
    unsafe fn into_chunk(self) -> &'a [T] {
        // SAFETY: the values are borrowed for `'a`.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl<'a, T: Send> Part for Slice<T, &'a mut [T]> {
    type Item = &'a mut T;
    type Chunk = &'a mut [T];

    slice_basics!();

    #[inline]
    unsafe fn item(self, index: usize) -> &'a mut T {
        // SAFETY: the index is in bounds, and nobody else takes that value (the access rule).
        unsafe { &mut *self.start.add(index) }
    }

    #[inline]
    unsafe fn into_chunk(self) -> &'a mut [T] {
        // SAFETY: nobody else takes these values (the access rule).
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T: Send> Part for Slice<T, Vec<T>> {
    type Item = T;
    type Chunk = Vec<T>;

    slice_basics!();

    #[inline]
    unsafe fn item(self, index: usize) -> T {
        // SAFETY: the index is in bounds, and nobody else takes that value (the access rule).
        unsafe { self.start.add(index).read() }
    }

    unsafe fn into_chunk(self) -> Vec<T> {
        // SAFETY: the caller may take all the items.
        unsafe { Drain::new(self, 0..self.len) }.collect()
    }

    unsafe fn drop_items(self) {
        // SAFETY: nobody else takes these values (the access rule).
        unsafe { ptr::slice_from_raw_parts_mut(self.start, self.len).drop_in_place() };
    }
}

pub trait Integer: Copy + Send + Sync + PartialOrd {
    /// How far `end` is above this.
    fn distance(self, end: Self) -> u128;

    /// It wraps, which can only happen past the last item of a range.
    fn plus(self, count: u128) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline]
            fn distance(self, end: Self) -> u128 {
                self.abs_diff(end) as u128
            }

            #[inline]
            fn plus(self, count: u128) -> Self {
                self.wrapping_add(count as Self)
            }
        }
    )*};
}

integers!(
    u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize
);

/// A kind of range.
pub trait Interval: Sized {
    type Integer: Integer;

    fn from_first_to_last(first: Self::Integer, last: Self::Integer) -> Self;
}

pub struct Integers<R: Interval> {
    pub(super) first: R::Integer,
    pub(super) count: u128,
}

impl<R: Interval> Clone for Integers<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R: Interval> Copy for Integers<R> {}

impl<R: Interval> Part for Integers<R> {
    type Item = R::Integer;
    type Chunk = R;

    #[inline]
    fn len(self) -> u128 {
        self.count
    }

    #[inline]
    fn split_at(self, count: u128) -> (Self, Self) {
        let count = count.min(self.count);
        let (first, rest) = (self.first.plus(count), self.count - count);
        (Self { count, ..self }, Self { first, count: rest })
    }

    #[inline]
    unsafe fn item(self, index: usize) -> R::Integer {
        self.first.plus(index as u128)
    }

    #[inline]
    unsafe fn into_chunk(self) -> R {
        R::from_first_to_last(self.first, self.first.plus(self.count - 1))
    }
}

/// A tuple is as long as its shortest side. What the other sides have over stays at the back of each split.
macro_rules! zipped_parts {
    ($($side:ident $number:tt),*) => {
        impl<$($side: Part),*> Part for ($($side,)*) {
            type Item = ($($side::Item,)*);
            type Chunk = ($($side::Chunk,)*);

            #[inline]
            fn len(self) -> u128 {
                u128::MAX$(.min(self.$number.len()))*
            }

            #[inline]
            fn split_at(self, count: u128) -> (Self, Self) {
                let count = count.min(self.len());
                let sides = ($(self.$number.split_at(count),)*);
                (($(sides.$number.0,)*), ($(sides.$number.1,)*))
            }

            #[inline]
            unsafe fn item(self, index: usize) -> Self::Item {
                // SAFETY: the tuple's item is made of each side's.
                unsafe { ($(self.$number.item(index),)*) }
            }

            #[inline]
            unsafe fn into_chunk(self) -> Self::Chunk {
                // SAFETY: in the front of a split, each side has just the tuple's items.
                unsafe { ($(self.$number.into_chunk(),)*) }
            }

            #[inline]
            unsafe fn drop_items(self) {
                // SAFETY: the caller may take all that the sides have.
                drop(($(defer(|| unsafe { self.$number.drop_items() }),)*));
            }
        }
    };
}

zipped_parts!(A 0, B 1);
zipped_parts!(A 0, B 1, C 2);

/// A view whose items are chunks of another's.
#[derive(Clone, Copy)]
pub struct Chunked<P> {
    pub(super) part: P,
    /// It is not 0.
    pub(super) chunk_len: usize,
}

impl<P: Part> Part for Chunked<P> {
    type Item = P::Chunk;
    type Chunk = Vec<P::Chunk>;

    #[inline]
    fn len(self) -> u128 {
        self.part.len().div_ceil(self.chunk_len as u128)
    }

    #[inline]
    fn split_at(self, count: u128) -> (Self, Self) {
        let (front, back) = self
            .part
            .split_at(count.saturating_mul(self.chunk_len as u128));
        (
            Self {
                part: front,
                ..self
            },
            Self { part: back, ..self },
        )
    }

    #[inline]
    unsafe fn item(self, index: usize) -> P::Chunk {
        let chunk_len = self.chunk_len as u128;
        let (_, rest) = self.part.split_at(index as u128 * chunk_len);
        // SAFETY: the index is below the length, so the chunk has items. No other chunk has any of them.
        unsafe { rest.split_at(chunk_len).0.into_chunk() }
    }

    unsafe fn into_chunk(self) -> Vec<P::Chunk> {
        // SAFETY: the caller may take all the items, and a chunk's length fits a `usize`.
        unsafe { Drain::new(self, 0..self.len() as usize) }.collect()
    }

    #[inline]
    unsafe fn drop_items(self) {
        // SAFETY: the chunks hold just these items.
        unsafe { self.part.drop_items() };
    }
}
