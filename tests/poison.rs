//! AddressSanitizer sees which blocks of a chunk are in use. `.ci/sanitize address` runs these.

#![cfg(millpond_asan)]

mod common;

use std::hint::black_box;
use std::ptr;
use std::sync::mpsc::{self, Sender};

use common::{occupy, on_both_engines};
use millpond::Builder;

unsafe extern "C" {
    safe fn __asan_address_is_poisoned(address: usize) -> i32;
}

fn is_poisoned(address: usize) -> bool {
    __asan_address_is_poisoned(address) != 0
}

/// Fills a block of two cache lines, and reports where it is dropped.
#[repr(align(64))]
struct Probe {
    address: Sender<usize>,
    _filling: [u8; 64],
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.address.send(ptr::from_ref(self).addr()).unwrap();
    }
}

/// The address of the next block that this thread will cut. The thread must have cut none yet.
fn next_block(builder: &Builder) -> usize {
    let pool = builder.clone().num_threads(1).build();
    let (gate, (sender, addresses)) = (occupy(&pool, 1), mpsc::channel());
    for _ in 0..2 {
        let probe = Probe {
            address: sender.clone(),
            _filling: [0; 64],
        };
        pool.execute(move || drop(probe));
    }
    // A discard drops each closure in its block.
    pool.shutdown_now();
    gate.open();
    pool.shutdown();

    let [first, second] = [(); 2].map(|()| addresses.recv().unwrap());
    // Two allocations would have a red zone between them.
    assert_eq!(second, first + size_of::<Probe>(), "not in one chunk");
    assert!(is_poisoned(first) && is_poisoned(second));
    // This thread has released both, so it will cut them again.
    first
}

#[test]
fn the_block_of_a_closure_may_be_used_only_while_the_job_waits() {
    on_both_engines(|builder| {
        let block = next_block(&builder);
        let pool = builder.num_threads(1).build();
        let (gate, capture) = (occupy(&pool, 1), [7_u8; 99]);
        let bytes = block..block + capture.len();
        assert!(bytes.clone().all(is_poisoned));

        pool.execute(move || _ = black_box(capture));
        assert!(!bytes.clone().any(is_poisoned));
        assert!(is_poisoned(bytes.end));

        gate.open();
        pool.shutdown();
        assert!(bytes.clone().all(is_poisoned));
    });
}

#[test]
fn the_block_of_a_task_may_be_used_until_its_handle_is_gone() {
    on_both_engines(|builder| {
        let block = next_block(&builder);
        let pool = builder.num_threads(1).build();
        let handle = pool.submit(|| 7);
        pool.shutdown();
        assert!(!is_poisoned(block));

        assert_eq!(handle.join().unwrap(), 7);
        assert!(is_poisoned(block));
    });
}
