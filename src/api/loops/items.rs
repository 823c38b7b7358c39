//! What a parallel loop can run over.

use std::ops::{Range, RangeInclusive};

use super::part::{Chunked, Integer, Integers, Interval, Part, Slice};

/// A collection or range that [`for_each`](crate::ThreadPool::for_each) and the other parallel
/// loops can run over.
///
/// | Items | Each item is | Each of its [`chunks`] is |
/// |---|---|---|
/// | `a..b` or `a..=b`, of any integer type | an integer | a range of the same kind |
/// | `Vec<T>` | a `T` | a new `Vec<T>` |
/// | `&[T]`, `&Vec<T>` or `&[T; N]` | a `&T` | a `&[T]` |
/// | `&mut [T]`, `&mut Vec<T>` or `&mut [T; N]` | a `&mut T` | a `&mut [T]` |
/// | A pair or a triple of any `Items` | a tuple, as with [`Iterator::zip`] | a tuple of chunks |
///
/// A tuple ends when its shortest side does.
///
/// The trait is sealed, so you cannot implement it. To loop over any other collection, first
/// collect its items, or references to them, into a `Vec`.
///
/// # Examples
///
/// ```
/// let (prices, counts) = ([3, 5], vec![10, 2]);
/// let totals = millpond::global().map_collect((&prices, counts), |(price, n)| price * n);
/// assert_eq!(totals, [30, 10]);
/// ```
pub trait Items: Sealed<<Self as Items>::Item, <Self as Items>::Chunk> {
    /// The type of the value that the loop's closure receives.
    type Item: Send;

    /// The type of several adjacent items, as [`chunks`] gives them.
    type Chunk: Send;
}

/// Public in name only: no path outside this crate leads to it.
pub trait Sealed<T, C> {
    /// The memory that holds the items, if they own any.
    type Buffer;
    type Part: Part<Item = T, Chunk = C>;

    /// Items that are not taken from the part are leaked.
    fn into_part(self) -> (Self::Buffer, Self::Part);
}

/// Groups [`Items`] into chunks of `len`, so that a loop gets a whole chunk as each item.
///
/// The chunks of a slice are sub-slices, those of a range are sub-ranges, and those of a tuple are
/// tuples of chunks. The last chunk may be shorter than `len`.
///
/// A loop needs no chunks to be fast. Use them when the work has a unit of its own, such as a row.
///
/// # Panics
///
/// Panics if `len` is 0.
///
/// # Examples
///
/// ```
/// let (width, mut pixels) = (3, [0; 6]);
/// let rows = millpond::chunks(&mut pixels, width);
/// millpond::global().for_each((1..3, rows), |(y, row)| row.fill(y));
/// assert_eq!(pixels, [1, 1, 1, 2, 2, 2]);
/// ```
#[track_caller]
pub fn chunks<I: Items>(
    items: I,
    len: usize,
) -> impl Items<Item = I::Chunk, Chunk = Vec<I::Chunk>> {
    assert!(len > 0, "the length of a chunk must be at least 1");
    Chunks(items, len)
}

struct Chunks<I>(I, usize);

impl<I: Items> Items for Chunks<I> {
    type Item = I::Chunk;
    type Chunk = Vec<I::Chunk>;
}

impl<I: Items> Sealed<I::Chunk, Vec<I::Chunk>> for Chunks<I> {
    type Buffer = I::Buffer;
    type Part = Chunked<I::Part>;

    fn into_part(self) -> (I::Buffer, Self::Part) {
        let ((buffer, part), chunk_len) = (self.0.into_part(), self.1);
        (buffer, Chunked { part, chunk_len })
    }
}

macro_rules! borrowed_items {
    ($($items:ty => $item:ty, $slice:ty, $as_ptr:ident, where T: $bound:ident $(, $len:ident)?;)*) => {$(
        impl<'a, T: $bound $(, const $len: usize)?> Items for $items {
            type Item = $item;
            type Chunk = $slice;
        }

        impl<'a, T: $bound $(, const $len: usize)?> Sealed<$item, $slice> for $items {
            type Buffer = ();
            type Part = Slice<T, $slice>;

            #[inline]
            fn into_part(self) -> ((), Self::Part) {
                let len = self.len();
                // SAFETY: the part has the same access for the same lifetime as this reference.
                ((), unsafe { Slice::new(self.$as_ptr() as *mut T, len) })
            }
        }
    )*};
}

borrowed_items! {
    &'a [T] => &'a T, &'a [T], as_ptr, where T: Sync;
    &'a Vec<T> => &'a T, &'a [T], as_ptr, where T: Sync;
    &'a [T; N] => &'a T, &'a [T], as_ptr, where T: Sync, N;
    &'a mut [T] => &'a mut T, &'a mut [T], as_mut_ptr, where T: Send;
    &'a mut Vec<T> => &'a mut T, &'a mut [T], as_mut_ptr, where T: Send;
    &'a mut [T; N] => &'a mut T, &'a mut [T], as_mut_ptr, where T: Send, N;
}

impl<T: Send> Items for Vec<T> {
    type Item = T;
    type Chunk = Self;
}

impl<T: Send> Sealed<T, Self> for Vec<T> {
    type Buffer = Self;
    type Part = Slice<T, Self>;

    fn into_part(mut self) -> (Self, Self::Part) {
        let len = self.len();
        // SAFETY: the part owns the elements from now on, and the buffer only their memory.
        let part = unsafe {
            self.set_len(0);
            Slice::new(self.as_mut_ptr(), len)
        };
        (self, part)
    }
}

impl<T: Integer> Items for Range<T> {
    type Item = T;
    type Chunk = Self;
}

impl<T: Integer> Sealed<T, Self> for Range<T> {
    type Buffer = ();
    type Part = Integers<Self>;

    fn into_part(self) -> ((), Integers<Self>) {
        let first = self.start;
        let count = if self.is_empty() {
            0
        } else {
            first.distance(self.end)
        };
        ((), Integers { first, count })
    }
}

impl<T: Integer> Interval for Range<T> {
    type Integer = T;

    #[inline]
    fn from_first_to_last(first: T, last: T) -> Self {
        first..last.plus(1)
    }
}

impl<T: Integer> Items for RangeInclusive<T> {
    type Item = T;
    type Chunk = Self;
}

impl<T: Integer> Sealed<T, Self> for RangeInclusive<T> {
    type Buffer = ();
    type Part = Integers<Self>;

    fn into_part(self) -> ((), Integers<Self>) {
        let first = *self.start();
        // This drops the last of 2^128 items, which no loop will reach.
        let count = first.distance(*self.end()).saturating_add(1);
        let count = if self.is_empty() { 0 } else { count };
        ((), Integers { first, count })
    }
}

impl<T: Integer> Interval for RangeInclusive<T> {
    type Integer = T;

    #[inline]
    fn from_first_to_last(first: T, last: T) -> Self {
        first..=last
    }
}

macro_rules! zipped_items {
    ($($side:ident $number:tt),*) => {
        impl<$($side: Items),*> Items for ($($side,)*) {
            type Item = ($($side::Item,)*);
            type Chunk = ($($side::Chunk,)*);
        }

        impl<$($side: Items),*> Sealed<($($side::Item,)*), ($($side::Chunk,)*)> for ($($side,)*) {
            type Buffer = ($($side::Buffer,)*);
            type Part = ($($side::Part,)*);

            #[inline]
            fn into_part(self) -> (Self::Buffer, Self::Part) {
                let sides = ($(self.$number.into_part(),)*);
                (($(sides.$number.0,)*), ($(sides.$number.1,)*))
            }
        }
    };
}

zipped_items!(A 0, B 1);
zipped_items!(A 0, B 1, C 2);
