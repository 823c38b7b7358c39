//! Three textbook queues, for checking the model against figures from real machines.

use std::collections::VecDeque;
use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;

use crate::machine::{Timing, from_producers, job};

/// Divisible by every likely number of producers.
const MESSAGES: u64 = 6720;

const PUSH: usize = 0;
const POP: usize = 1;

/// Half the cores send the messages to the other half.
pub fn run(kind: &str, cores: u64) -> Timing {
    let ends: [CachePadded<AtomicUsize>; 2] = Default::default();
    // A slot holds how many of the two ends have passed it.
    let slots = Vec::from_iter((0..=MESSAGES).map(|_| CachePadded::new(AtomicUsize::new(0))));
    let locked = Mutex::new(VecDeque::with_capacity(MESSAGES as usize));
    let pass = |end: usize| loop {
        let index = match kind {
            "mutex" if end == PUSH => return locked.lock().unwrap().push_back(end),
            "mutex" if locked.lock().unwrap().pop_front().is_some() => return,
            "mutex" => None,
            "add" => Some(ends[end].fetch_add(1, SeqCst)),
            "cas" => Some(ends[end].load(Relaxed)).filter(|&at| {
                slots[at].load(Acquire) == end
                    && ends[end]
                        .compare_exchange(at, at + 1, SeqCst, Relaxed)
                        .is_ok()
            }),
            _ => panic!("there is no ring called {kind}"),
        };
        if let Some(index) = index {
            while slots[index].load(Acquire) != end {
                spin_loop();
            }
            return slots[index].store(end + 1, Release);
        }
        spin_loop();
    };
    from_producers(cores, 2 * MESSAGES, |step| {
        pass(if step < MESSAGES { PUSH } else { POP });
        job(0);
    })
}
