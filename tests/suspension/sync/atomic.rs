//! `std`'s atomics, a step per operation. There is no `Deref`, so that none goes uncounted.

use std::sync::atomic as real;
pub(crate) use std::sync::atomic::Ordering;

use super::WithMut;
use crate::trap::step;

#[track_caller]
pub(crate) fn fence(order: Ordering) {
    step(|| real::fence(order));
}

macro_rules! steps {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[track_caller]
        pub(crate) fn $method(&self, $($argument: $type),*) -> $output {
            step(|| self.0.$method($($argument),*))
        }
    )*};
}

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty $(, $fetch:ident)*) => {
        #[derive(Default)]
        pub(crate) struct $name$(<$pointee>)?(pub(super) real::$name$(<$pointee>)?);

        impl$(<$pointee>)? $name$(<$pointee>)? {
            pub(crate) const fn new(value: $value) -> Self {
                Self(real::$name::new(value))
            }

            steps! {
                fn load(order: Ordering) -> $value;
                fn store(value: $value, order: Ordering) -> ();
                fn swap(value: $value, order: Ordering) -> $value;
                fn compare_exchange(old: $value, new: $value, set: Ordering, fetch: Ordering)
                    -> Result<$value, $value>;
                fn compare_exchange_weak(old: $value, new: $value, set: Ordering, fetch: Ordering)
                    -> Result<$value, $value>;
                $(fn $fetch(value: $value, order: Ordering) -> $value;)*
            }

            /// Spelled out, since a thread can stop between the load and the CAS.
            #[track_caller]
            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, set, fetch) {
                        Ok(old) => return Ok(old),
                        Err(actual) => old = actual,
                    }
                }
                Err(old)
            }
        }

        impl$(<$pointee>)? WithMut<$value> for $name$(<$pointee>)? {
            fn with_mut<R>(&mut self, access: impl FnOnce(&mut $value) -> R) -> R {
                access(self.0.get_mut())
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident: $value:ty),*) => {$(
        atomic!($name, $value, fetch_add, fetch_sub, fetch_or, fetch_and, fetch_max, fetch_min);
    )*};
}

atomic!(AtomicBool, bool, fetch_or, fetch_and);
atomic!(AtomicPtr<T>, *mut T);
integers!(AtomicI32: i32, AtomicI64: i64, AtomicU8: u8, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize, AtomicIsize: isize);
