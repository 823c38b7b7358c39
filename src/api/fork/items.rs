//! What a parallel loop can run over.

use std::ops::{Range, RangeInclusive};

use super::part::{Integer, Integers, Owned, Part};

/// A collection or range that [`for_each`](crate::ThreadPool::for_each) and the other parallel
/// loops can run over.
///
/// | Items | Each item is |
/// |---|---|
/// | `a..b` or `a..=b`, of any integer type | an integer |
/// | `Vec<T>` | a `T` |
/// | `&[T]`, `&Vec<T>` or `&[T; N]` | a `&T` |
/// | `&mut [T]`, `&mut Vec<T>` or `&mut [T; N]` | a `&mut T` |
/// | A pair of any of these, including other pairs | a pair, as with [`Iterator::zip`] |
///
/// A pair ends when its shorter side does.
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
pub trait Items: Sealed<<Self as Items>::Item> {
    /// The type of the value that the loop's closure receives.
    type Item: Send;
}

/// Public in name only: no path outside this crate leads to it.
pub trait Sealed<T> {
    /// The memory that holds the items, if they own any.
    type Buffer;
    type Part: Part<Item = T>;

    /// # Safety
    ///
    /// The part, and all that is split from it, ends before the buffer does.
    unsafe fn into_part(self) -> (Self::Buffer, Self::Part);
}

macro_rules! borrowed_items {
    ($($reference:ty => $item:ty, $part:ty, where T: $bound:ident $(, $len:ident)?;)*) => {$(
        impl<'a, T: $bound $(, const $len: usize)?> Items for $reference {
            type Item = $item;
        }

        impl<'a, T: $bound $(, const $len: usize)?> Sealed<$item> for $reference {
            type Buffer = ();
            type Part = $part;

            unsafe fn into_part(self) -> ((), $part) {
                ((), self)
            }
        }
    )*};
}

borrowed_items! {
    &'a [T] => &'a T, &'a [T], where T: Sync;
    &'a Vec<T> => &'a T, &'a [T], where T: Sync;
    &'a [T; N] => &'a T, &'a [T], where T: Sync, N;
    &'a mut [T] => &'a mut T, &'a mut [T], where T: Send;
    &'a mut Vec<T> => &'a mut T, &'a mut [T], where T: Send;
    &'a mut [T; N] => &'a mut T, &'a mut [T], where T: Send, N;
}

impl<T: Send> Items for Vec<T> {
    type Item = T;
}

impl<T: Send> Sealed<T> for Vec<T> {
    type Buffer = Self;
    type Part = Owned<T>;

    unsafe fn into_part(mut self) -> (Self, Owned<T>) {
        let len = self.len();
        // SAFETY: the part owns the elements from now on, and the caller keeps their memory alive.
        let part = unsafe {
            self.set_len(0);
            Owned::new(self.as_mut_ptr(), len)
        };
        (self, part)
    }
}

impl<T: Integer> Items for Range<T> {
    type Item = T;
}

impl<T: Integer> Sealed<T> for Range<T> {
    type Buffer = ();
    type Part = Integers<T>;

    unsafe fn into_part(self) -> ((), Integers<T>) {
        let count = if self.is_empty() {
            0
        } else {
            self.start.distance(self.end)
        };
        ((), Integers::new(self.start, count))
    }
}

impl<T: Integer> Items for RangeInclusive<T> {
    type Item = T;
}

impl<T: Integer> Sealed<T> for RangeInclusive<T> {
    type Buffer = ();
    type Part = Integers<T>;

    unsafe fn into_part(self) -> ((), Integers<T>) {
        // This drops the last of 2^128 items, which no loop will reach.
        let count = || self.start().distance(*self.end()).saturating_add(1);
        (
            (),
            Integers::new(*self.start(), if self.is_empty() { 0 } else { count() }),
        )
    }
}

impl<A: Items, B: Items> Items for (A, B) {
    type Item = (A::Item, B::Item);
}

impl<A: Items, B: Items> Sealed<(A::Item, B::Item)> for (A, B) {
    type Buffer = (A::Buffer, B::Buffer);
    type Part = (A::Part, B::Part);

    unsafe fn into_part(self) -> (Self::Buffer, Self::Part) {
        // SAFETY: both parts end before the pair of buffers does.
        let (a, b) = unsafe { (self.0.into_part(), self.1.into_part()) };
        ((a.0, b.0), (a.1, b.1))
    }
}
