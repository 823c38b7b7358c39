//! Every task, on each library.

use super::work::{self, Board, Node, Task};
use crate::support::workers;

/// Runs a task from a thread outside the pool, as `main` would.
pub type Runner<'a> = dyn FnMut(Task<'_>) -> u64 + 'a;

#[derive(Clone, Copy)]
pub enum Library {
    Millpond,
    Rayon,
    Chili,
    Serial,
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Self::Millpond => "millpond",
            Self::Rayon => "rayon",
            Self::Chili => "chili",
            Self::Serial => "serial",
        }
    }

    /// Takes a sample on a pool of the default size, and returns once its threads have ended.
    pub fn with_new_pool(self, sample: impl FnOnce(&mut Runner<'_>) -> f64) -> f64 {
        match self {
            Self::Millpond => {
                let pool = millpond::ThreadPool::default();
                let size = pool.max_count();
                workers::with_started(pool, size, |pool| {
                    sample(&mut |task| on_millpond::run(pool, task))
                })
            }
            Self::Rayon => {
                let pool = rayon::ThreadPoolBuilder::new().build();
                let pool = pool.expect("rayon could not start its threads");
                let size = pool.current_num_threads();
                workers::with_started(pool, size, |pool| {
                    sample(&mut |task| pool.install(|| on_rayon::run((), task)))
                })
            }
            Self::Chili => {
                // Making a scope takes a lock, so chili's own benchmark keeps one across its runs.
                let pool = chili::ThreadPool::new();
                let mut scope = pool.scope();
                sample(&mut |task| on_chili::run(&mut scope, task))
            }
            Self::Serial => sample(&mut |task| serial::run((), task)),
        }
    }
}

/// Defines `run`, given a module's `Context`, `fork`, `fib_by_scopes` and `scope_tree`.
///
/// With a trait, every library would have to pass its context by `&mut` as chili does, which would
/// cost the others a store and a load that their users do not pay.
macro_rules! define_run {
    () => {
        pub fn run(cx: Context<'_, '_>, task: Task<'_>) -> u64 {
            match task {
                Task::Fib(n) => fib(cx, n),
                Task::FibByScopes(n) => fib_by_scopes(cx, n),
                Task::Sum(tree) => sum(cx, tree),
                Task::Sort(numbers) => {
                    sort(cx, numbers);
                    numbers.len() as u64
                }
                Task::Queens(size) => {
                    let board = Board::empty(size);
                    queens(cx, board, board.safe_squares())
                }
                Task::Comb { leaves, steps } => comb(cx, leaves, steps),
                Task::ScopeTree(depth) => scope_tree(cx, depth),
            }
        }

        fn fib(cx: Context<'_, '_>, n: u32) -> u64 {
            if n < 2 {
                return n.into();
            }
            let (a, b) = fork(cx, move |cx| fib(cx, n - 1), move |cx| fib(cx, n - 2));
            a + b
        }

        fn sum(cx: Context<'_, '_>, node: &Node) -> u64 {
            let (left, right) = fork(
                cx,
                |cx| node.left.as_deref().map_or(0, |left| sum(cx, left)),
                |cx| node.right.as_deref().map_or(0, |right| sum(cx, right)),
            );
            node.value + left + right
        }

        fn sort(cx: Context<'_, '_>, numbers: &mut [u32]) {
            if numbers.len() <= 16 {
                return numbers.sort_unstable();
            }
            let (low, high) = work::partition(numbers);
            fork(cx, |cx| sort(cx, low), |cx| sort(cx, high));
        }

        /// Counts the solutions that have the next row's queen on one of `squares`.
        fn queens(cx: Context<'_, '_>, board: Board, squares: u32) -> u64 {
            if squares == 0 {
                return board.is_full().into();
            }
            let others = squares & (squares - 1);
            let next = board.with_queen(squares ^ others);
            if others == 0 {
                return queens(cx, next, next.safe_squares());
            }
            let (here, elsewhere) = fork(
                cx,
                move |cx| queens(cx, next, next.safe_squares()),
                move |cx| queens(cx, board, others),
            );
            here + elsewhere
        }

        fn comb(cx: Context<'_, '_>, leaves: u64, steps: u64) -> u64 {
            if leaves == 1 {
                return work::compute(steps);
            }
            let (rest, leaf) = fork(
                cx,
                move |cx| comb(cx, leaves - 1, steps),
                move |_| work::compute(steps),
            );
            rest + leaf
        }
    };
}

mod on_millpond {
    use super::{Board, Node, Task, work};

    type Context<'a, 'b> = &'a millpond::ThreadPool;

    define_run!();

    #[inline(always)]
    fn fork<A: Send, B: Send>(
        pool: Context<'_, '_>,
        a: impl FnOnce(Context<'_, '_>) -> A + Send,
        b: impl FnOnce(Context<'_, '_>) -> B + Send,
    ) -> (A, B) {
        pool.fork(move || a(pool), move || b(pool))
    }

    fn fib_by_scopes(pool: Context<'_, '_>, n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (mut a, mut b) = (0, 0);
        pool.scope(|s| {
            s.spawn(|| a = fib_by_scopes(pool, n - 1));
            s.spawn(|| b = fib_by_scopes(pool, n - 2));
        });
        a + b
    }

    fn scope_tree(pool: Context<'_, '_>, depth: u32) -> u64 {
        fn spread<'s>(s: &'s millpond::Scope<'s, '_>, leaves: &'s mut [u8]) {
            match leaves {
                [leaf] => *leaf += 1,
                _ => work::quarters(leaves).for_each(|part| drop(s.spawn(|| spread(s, part)))),
            }
        }
        work::count_leaves(depth, |leaves| {
            pool.scope(|s| drop(s.spawn(|| spread(s, leaves))))
        })
    }
}

mod on_rayon {
    use super::{Board, Node, Task, work};

    type Context<'a, 'b> = ();

    define_run!();

    #[inline(always)]
    fn fork<A: Send, B: Send>(
        (): (),
        a: impl FnOnce(()) -> A + Send,
        b: impl FnOnce(()) -> B + Send,
    ) -> (A, B) {
        rayon::join(move || a(()), move || b(()))
    }

    fn fib_by_scopes((): (), n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (mut a, mut b) = (0, 0);
        rayon::scope(|s| {
            s.spawn(|_| a = fib_by_scopes((), n - 1));
            s.spawn(|_| b = fib_by_scopes((), n - 2));
        });
        a + b
    }

    fn scope_tree((): (), depth: u32) -> u64 {
        fn spread<'s>(s: &rayon::Scope<'s>, leaves: &'s mut [u8]) {
            match leaves {
                [leaf] => *leaf += 1,
                _ => work::quarters(leaves).for_each(|part| s.spawn(|s| spread(s, part))),
            }
        }
        work::count_leaves(depth, |leaves| rayon::scope(|s| spread(s, leaves)))
    }
}

mod on_chili {
    use super::{Board, Node, Task, work};

    type Context<'a, 'b> = &'a mut chili::Scope<'b>;

    define_run!();

    /// chili runs its second closure and offers its first. The swap gives every library the same
    /// order, which matters to a lopsided tree and to the cache.
    #[inline(always)]
    fn fork<A: Send, B: Send>(
        scope: Context<'_, '_>,
        a: impl FnOnce(Context<'_, '_>) -> A + Send,
        b: impl FnOnce(Context<'_, '_>) -> B + Send,
    ) -> (A, B) {
        let (b, a) = scope.join(b, a);
        (a, b)
    }

    fn fib_by_scopes(_: Context<'_, '_>, _: u32) -> u64 {
        unreachable!("chili's scopes cannot spawn, so it is not in this race")
    }

    fn scope_tree(_: Context<'_, '_>, _: u32) -> u64 {
        unreachable!("as for `fib_by_scopes`")
    }
}

mod serial {
    use super::{Board, Node, Task, work};

    type Context<'a, 'b> = ();

    define_run!();

    #[inline(always)]
    fn fork<A, B>((): (), a: impl FnOnce(()) -> A, b: impl FnOnce(()) -> B) -> (A, B) {
        (a(()), b(()))
    }

    fn fib_by_scopes((): (), n: u32) -> u64 {
        fib((), n)
    }

    fn scope_tree((): (), depth: u32) -> u64 {
        fn spread(leaves: &mut [u8]) {
            match leaves {
                [leaf] => *leaf += 1,
                _ => work::quarters(leaves).for_each(spread),
            }
        }
        work::count_leaves(depth, spread)
    }
}
