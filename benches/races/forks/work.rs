//! The tasks, and the serial code at their leaves, which is the same for every library.

use crate::races::jobs;

/// One run of a load. Each returns a number to check.
pub enum Task<'a> {
    Fib(u32),
    FibByScopes(u32),
    Sum(&'a Node),
    /// Returns the length.
    Sort(&'a mut [u32]),
    Queens(u32),
    /// Each fork has one leaf as its second half, and all the others in its first. Returns the steps.
    Comb {
        leaves: u64,
        steps: u64,
    },
    /// Each job of one scope spawns four more, to this depth. Returns how many leaves ran.
    ScopeTree(u32),
}

pub struct Node {
    pub value: u64,
    pub left: Option<Box<Node>>,
    pub right: Option<Box<Node>>,
}

impl Node {
    pub fn tree(layers: u32) -> Self {
        let child = || (layers > 1).then(|| Box::new(Self::tree(layers - 1)));
        Self {
            value: 1,
            left: child(),
            right: child(),
        }
    }
}

/// The squares of the next row that are under attack, a bit for each.
#[derive(Clone, Copy)]
pub struct Board {
    /// The columns beyond the board's edge count as taken.
    columns: u32,
    rising: u32,
    falling: u32,
}

impl Board {
    pub fn empty(size: u32) -> Self {
        Self {
            columns: u32::MAX << size,
            rising: 0,
            falling: 0,
        }
    }

    pub fn is_full(self) -> bool {
        self.columns == u32::MAX
    }

    pub fn safe_squares(self) -> u32 {
        !(self.columns | self.rising | self.falling)
    }

    pub fn with_queen(self, square: u32) -> Self {
        Self {
            columns: self.columns | square,
            rising: (self.rising | square) << 1,
            falling: (self.falling | square) >> 1,
        }
    }
}

/// Returns the numbers below the last one, and the rest, with that one in its place between them.
#[inline(never)]
pub fn partition(numbers: &mut [u32]) -> (&mut [u32], &mut [u32]) {
    let last = numbers.len() - 1;
    let (pivot, mut below) = (numbers[last], 0);
    for index in 0..last {
        let is_below = numbers[index] < pivot;
        numbers.swap(below, index);
        below += usize::from(is_below);
    }
    numbers.swap(below, last);
    let (low, rest) = numbers.split_at_mut(below);
    (low, &mut rest[1..])
}

pub fn quarters(leaves: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    leaves.chunks_mut(leaves.len() / 4)
}

/// Gives `mark` a byte for each leaf of a tree with four branches at each node, and adds those up.
pub fn count_leaves(depth: u32, mark: impl FnOnce(&mut [u8])) -> u64 {
    let mut leaves = vec![0; 4_usize.pow(depth)];
    mark(&mut leaves);
    leaves.into_iter().map(u64::from).sum()
}

/// Takes this many steps, and returns how many. A leaf that watched the clock instead would make
/// progress while it was preempted, and so favour whichever library has the most threads.
pub fn compute(steps: u64) -> u64 {
    jobs::compute(steps);
    steps
}

/// The steps that `compute` takes in this time.
pub fn steps_in(micros: u64) -> u64 {
    (micros as f64 * 1e3 / *jobs::NANOSECONDS_PER_STEP).ceil() as u64
}
