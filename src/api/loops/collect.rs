//! Has each thread write its results straight into their places in one `Vec`.

use std::{mem, ptr};

use super::part::Part;
use super::run::{Loop, Outputs};
use crate::sched::ChunkLen;

/// Owns adjacent results, but not their memory.
struct Written<T> {
    start: *mut T,
    len: usize,
}

// SAFETY: nothing else reaches the results.
unsafe impl<T: Send> Send for Written<T> {}
// SAFETY: a shared reference reaches no result, and only shows where they are.
unsafe impl<T: Send> Sync for Written<T> {}

impl<T> Drop for Written<T> {
    fn drop(&mut self) {
        // SAFETY: this owns the results.
        unsafe { ptr::slice_from_raw_parts_mut(self.start, self.len).drop_in_place() };
    }
}

pub(super) fn map_collect<P: Part, T: Send>(
    items: Loop<'_, P>,
    f: impl Fn(P::Item) -> T + Sync,
) -> Vec<T> {
    let len = items.len().try_into().unwrap_or(usize::MAX);
    let mut results = Vec::<T>::with_capacity(len);
    let (origin, outputs) = (
        &Written {
            start: results.as_mut_ptr(),
            len: 0,
        },
        Outputs::new(),
    );
    items.run(|run| {
        let start = origin.start.wrapping_add(run.start as usize);
        outputs.fold(
            run,
            ChunkLen::Hidden,
            || Written { start, len: 0 },
            |mut written, chunk, _| {
                for item in chunk {
                    // SAFETY: `written` ends at this item's place, which is in the `Vec` and is nobody else's.
                    unsafe { written.start.add(written.len).write(f(item)) };
                    written.len += 1;
                }
                written
            },
        );
    });
    let release = |mut written: Written<T>| mem::take(&mut written.len);
    assert_eq!(outputs.into_ordered().map(release).sum::<usize>(), len);
    // SAFETY: every place has been written, and nothing else owns the results.
    unsafe { results.set_len(len) };
    results
}
