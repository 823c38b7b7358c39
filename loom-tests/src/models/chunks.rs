//! Chunks: their counts and the free list. There is no pool here, since its queue would order the
//! threads and stand in for a missing ordering.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::{iter, ptr};

use super::{check, in_either_order};
use crate::base::sync::{UnsafeCell, thread, with_chunks};
use crate::store::blocks::{self, Source};
use std::ptr::NonNull;

/// How many blocks a chunk holds under loom.
const BLOCKS: usize = 2;

/// As a `ChunkBox`, which does not tell its address.
struct Block(NonNull<Tenant>, Source);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `Memory::cut` has allocated and filled the block, and only this owns it.
        unsafe { blocks::destroy(self.0, self.1) };
    }
}

/// Whether each address that has ever held a block holds one now. loom does not watch raw memory, so
/// these cells stand for it, and fail a model in which two uses of an address are not ordered.
#[derive(Clone, Default)]
struct Memory(Rc<RefCell<BTreeMap<usize, UnsafeCell<bool>>>>);

/// A value that uses its block until it is dropped.
struct Tenant(Memory);

impl Drop for Tenant {
    fn drop(&mut self) {
        self.0.mark(self, false);
    }
}

impl Memory {
    fn mark(&self, tenant: &Tenant, is_used: bool) {
        let mut cells = self.0.borrow_mut();
        let cell = cells.entry(ptr::from_ref(tenant).addr());
        let cell = cell.or_insert_with(|| UnsafeCell::new(false));
        // SAFETY: loom runs one thread at a time, and checks each access before it is made.
        let was_used = cell.with_mut(|used| unsafe { used.replace(is_used) });
        drop(cells);
        assert_ne!(was_used, is_used, "two blocks share an address");
    }

    fn cut(&self) -> Block {
        let (tenant, source) = blocks::allocate(blocks::Lifetime::Short);
        // SAFETY: the memory is new.
        unsafe {
            tenant.write(Tenant(self.clone()));
            self.mark(tenant.as_ref(), true);
        }
        Block(tenant, source)
    }

    /// Cuts all the blocks of a chunk, and stays with it.
    fn fill(&self) -> [Block; BLOCKS] {
        [(); BLOCKS].map(|()| self.cut())
    }

    /// The same, as a thread that then exits. So the last of these blocks frees the chunk.
    fn fill_and_leave(&self) -> [Block; BLOCKS] {
        thread::with_locals(|| self.fill())
    }

    /// How many chunks have come from the allocator.
    fn chunks(&self) -> usize {
        self.0.borrow().len().div_ceil(BLOCKS)
    }
}

/// Runs `model`, which must release every block. Each chunk must then be on the free list once.
fn with_memory<T>(model: impl FnOnce(&Memory) -> T) -> T {
    with_chunks(|| {
        let memory = Memory::default();
        let outcome = thread::with_locals(|| model(&memory));
        loom::stop_exploring();
        let chunks = memory.chunks();
        let mut blocks = Vec::from_iter(iter::repeat_with(|| memory.fill()).take(chunks));
        assert_eq!(memory.chunks(), chunks, "a chunk was lost");
        blocks.push(memory.fill());
        assert_eq!(memory.chunks(), chunks + 1, "a chunk is listed twice");
        outcome
    })
}

/// Returns how many chunks were needed, which is one if the cutter got its own back.
#[test]
fn the_last_block_against_its_cutter_moving_on() {
    check(6, 1..=2, || {
        with_memory(|memory| {
            let blocks = memory.fill();
            let releaser = thread::spawn(|| drop(blocks));
            in_either_order();
            let _next = memory.fill();
            releaser.join().unwrap();
            memory.chunks()
        })
    });
}

/// Any of the three threads may be the one that frees the chunk.
#[test]
fn two_blocks_against_their_cutter_moving_on() {
    check(6, 1..=2, || {
        with_memory(|memory| {
            let releasers = memory.fill().map(|block| thread::spawn(|| drop(block)));
            in_either_order();
            let _next = memory.fill();
            for releaser in releasers {
                releaser.join().unwrap();
            }
            memory.chunks()
        })
    });
}

/// The cutter leaves part of its chunk unused, and must give up that part of the count too.
#[test]
fn the_last_block_against_its_cutter_exiting() {
    check(6, [1], || {
        with_memory(|memory| {
            let releaser = thread::with_locals(|| {
                let block = memory.cut();
                let releaser = thread::spawn(|| drop(block));
                in_either_order();
                releaser
            });
            releaser.join().unwrap();
            memory.chunks()
        })
    });
}

/// The cutter takes one block back and cuts it again, while another thread releases the other. Returns how
/// many chunks were needed.
#[test]
fn a_block_taken_back_against_the_release_of_another() {
    check(6, 1..=2, || {
        with_memory(|memory| {
            let [own, other] = memory.fill();
            let (address, releaser) = (own.0, thread::spawn(|| drop(other)));
            in_either_order();
            drop(own);
            let again = memory.cut();
            assert_eq!(again.0, address, "the block was not taken back");
            let last = thread::spawn(|| drop(again));
            in_either_order();
            let _next = memory.fill();
            releaser.join().unwrap();
            last.join().unwrap();
            memory.chunks()
        })
    });
}

/// Only the free list orders the chunk's old blocks before its new ones.
#[test]
fn a_freed_chunk_against_a_taker() {
    check(6, 1..=2, || {
        with_memory(|memory| {
            let blocks = memory.fill_and_leave();
            let releaser = thread::spawn(|| drop(blocks));
            in_either_order();
            let _next = memory.fill();
            releaser.join().unwrap();
            memory.chunks()
        })
    });
}

/// Each thread frees chunks and then takes one, so either may take what the other has put back. It
/// needs a fourth chunk if it comes while the other holds the whole list.
#[test]
fn two_threads_free_and_take_chunks() {
    check(6, 3..=4, || {
        with_memory(|memory| {
            let [own, first, second] = [(); 3].map(|()| memory.fill_and_leave());
            let same_memory = memory.clone();
            let other = thread::spawn(move || {
                drop((first, second));
                same_memory.fill()
            });
            in_either_order();
            drop(own);
            let _next = memory.fill();
            other.join().unwrap();
            memory.chunks()
        })
    });
}
