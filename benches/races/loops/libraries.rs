//! Each kind of loop, on each library.

use std::iter::Sum;
use std::ops::Add;

use crate::support::workers;

pub trait Number: Sum + Add<Output = Self> + Copy + Default + Send + Sync {}

impl Number for f32 {}
impl Number for u64 {}

/// Each loop is called from a thread outside the pool, as `main` would.
pub trait Library: Sized {
    const NAME: &str;

    /// Takes a sample on a pool of the default size, and returns once its threads have ended.
    fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64;

    fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync);

    fn change_by(
        &mut self,
        items: &mut [f32],
        others: &[f32],
        f: impl Fn(&mut f32, f32) + Send + Sync,
    );

    fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N;

    fn fold<A: Default + Send + Sync>(
        &mut self,
        items: &[u32],
        init: impl Fn() -> A + Send + Sync,
        add: impl Fn(&mut A, &u32) + Send + Sync,
        merge: impl Fn(&mut A, A) + Send + Sync,
    ) -> A;
}

/// Makes a function that takes its accumulator by value.
fn by_value<A, T>(f: impl Fn(&mut A, T)) -> impl Fn(A, T) -> A {
    move |mut accumulator, item| {
        f(&mut accumulator, item);
        accumulator
    }
}

impl Library for millpond::ThreadPool {
    const NAME: &str = "millpond";

    fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64 {
        let pool = Self::default();
        let size = pool.max_count();
        workers::with_started(pool, size, |pool| sample(&mut pool.clone()))
    }

    fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync) {
        self.for_each(items, f);
    }

    fn change_by(
        &mut self,
        items: &mut [f32],
        others: &[f32],
        f: impl Fn(&mut f32, f32) + Send + Sync,
    ) {
        self.for_each((items, others), |(item, &other)| f(item, other));
    }

    fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N {
        self.map_reduce(items, f, N::add).unwrap_or_default()
    }

    fn fold<A: Default + Send + Sync>(
        &mut self,
        items: &[u32],
        init: impl Fn() -> A + Send + Sync,
        add: impl Fn(&mut A, &u32) + Send + Sync,
        merge: impl Fn(&mut A, A) + Send + Sync,
    ) -> A {
        Self::fold(self, items, init, by_value(add), by_value(merge))
    }
}

pub struct Serial;

impl Library for Serial {
    const NAME: &str = "serial";

    fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64 {
        sample(&mut Self)
    }

    fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync) {
        items.iter_mut().for_each(f);
    }

    fn change_by(
        &mut self,
        items: &mut [f32],
        others: &[f32],
        f: impl Fn(&mut f32, f32) + Send + Sync,
    ) {
        items
            .iter_mut()
            .zip(others)
            .for_each(|(item, &other)| f(item, other));
    }

    fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N {
        items.iter().map(f).sum()
    }

    fn fold<A: Default + Send + Sync>(
        &mut self,
        items: &[u32],
        init: impl Fn() -> A + Send + Sync,
        add: impl Fn(&mut A, &u32) + Send + Sync,
        _: impl Fn(&mut A, A) + Send + Sync,
    ) -> A {
        items.iter().fold(init(), by_value(add))
    }
}

mod on_rayon {
    use rayon::prelude::*;

    use super::{Library, Number, by_value};

    impl Library for rayon::ThreadPool {
        const NAME: &str = "rayon";

        fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64 {
            let pool = rayon::ThreadPoolBuilder::new().build();
            sample(&mut pool.expect("rayon could not start its threads"))
        }

        fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync) {
            self.install(|| items.par_iter_mut().for_each(f));
        }

        fn change_by(
            &mut self,
            items: &mut [f32],
            others: &[f32],
            f: impl Fn(&mut f32, f32) + Send + Sync,
        ) {
            self.install(|| {
                items
                    .par_iter_mut()
                    .zip(others)
                    .for_each(|(item, &other)| f(item, other))
            });
        }

        fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N {
            self.install(|| items.par_iter().map(f).sum())
        }

        fn fold<A: Default + Send + Sync>(
            &mut self,
            items: &[u32],
            init: impl Fn() -> A + Send + Sync,
            add: impl Fn(&mut A, &u32) + Send + Sync,
            merge: impl Fn(&mut A, A) + Send + Sync,
        ) -> A {
            let parts = items.par_iter().fold(&init, by_value(add));
            self.install(|| parts.reduce_with(by_value(merge)))
                .unwrap_or_else(&init)
        }
    }
}

mod on_paralight {
    use paralight::prelude::*;

    use super::{Library, Number, by_value};

    impl Library for paralight::threads::ThreadPool {
        const NAME: &str = "paralight";

        fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64 {
            let builder = ThreadPoolBuilder {
                num_threads: ThreadCount::AvailableParallelism,
                range_strategy: RangeStrategy::WorkStealing,
                cpu_pinning: CpuPinningPolicy::No,
            };
            sample(&mut builder.build())
        }

        fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync) {
            items.par_iter_mut().with_thread_pool(self).for_each(f);
        }

        fn change_by(
            &mut self,
            items: &mut [f32],
            others: &[f32],
            f: impl Fn(&mut f32, f32) + Send + Sync,
        ) {
            let pairs = (items.par_iter_mut(), others.par_iter()).zip_eq();
            pairs
                .with_thread_pool(self)
                .for_each(|(item, &other)| f(item, other));
        }

        fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N {
            items.par_iter().with_thread_pool(self).map(f).sum()
        }

        fn fold<A: Default + Send + Sync>(
            &mut self,
            items: &[u32],
            init: impl Fn() -> A + Send + Sync,
            add: impl Fn(&mut A, &u32) + Send + Sync,
            merge: impl Fn(&mut A, A) + Send + Sync,
        ) -> A {
            (items.par_iter().with_thread_pool(self)).fold_per_thread(
                &init,
                by_value(add),
                |_| init(),
                by_value(merge),
            )
        }
    }
}

/// Its workers spin between loops, and never sleep. It needs a C++ compiler, so it is built for one target only.
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod on_forkunion {
    use std::sync::Mutex;

    use forkunion::{ThreadPool, Topology};

    use super::{Library, Number, by_value};

    /// Gives each thread one part. forkunion's iterators call through C++ for every item, which is far slower.
    fn map_parts<P: Send, R: Send>(
        pool: &mut ThreadPool,
        parts: impl Iterator<Item = P>,
        f: impl Fn(P) -> R + Sync,
    ) -> impl Iterator<Item = R> {
        let cells = Vec::from_iter(parts.map(|part| Mutex::new((Some(part), None))));
        forkunion::for_n(pool, cells.len(), |prong| {
            let mut cell = cells[prong.task_index].lock().unwrap();
            cell.1 = cell.0.take().map(&f);
        });
        cells
            .into_iter()
            .filter_map(|cell| cell.into_inner().unwrap().1)
    }

    fn share<T>(pool: &ThreadPool, items: &[T]) -> usize {
        items.len().div_ceil(pool.threads_count())
    }

    impl Library for ThreadPool {
        const NAME: &str = "forkunion";

        fn with_new_pool(sample: impl FnOnce(&mut Self) -> f64) -> f64 {
            let topology = Topology::new().expect("forkunion could not read the topology");
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            sample(&mut forkunion::spawn(&topology, threads))
        }

        fn change<T: Send + Sync>(&mut self, items: &mut [T], f: impl Fn(&mut T) + Send + Sync) {
            let parts = items.chunks_mut(share(self, items));
            map_parts(self, parts, |part| part.iter_mut().for_each(&f)).count();
        }

        fn change_by(
            &mut self,
            items: &mut [f32],
            others: &[f32],
            f: impl Fn(&mut f32, f32) + Send + Sync,
        ) {
            let len = share(self, items);
            let change = |(items, others): (&mut [f32], &[f32])| {
                items
                    .iter_mut()
                    .zip(others)
                    .for_each(|(item, &other)| f(item, other));
            };
            map_parts(self, items.chunks_mut(len).zip(others.chunks(len)), change).count();
        }

        fn sum<T: Sync, N: Number>(&mut self, items: &[T], f: impl Fn(&T) -> N + Send + Sync) -> N {
            let parts = items.chunks(share(self, items));
            map_parts(self, parts, |part| part.iter().map(&f).sum::<N>()).sum()
        }

        fn fold<A: Default + Send + Sync>(
            &mut self,
            items: &[u32],
            init: impl Fn() -> A + Send + Sync,
            add: impl Fn(&mut A, &u32) + Send + Sync,
            merge: impl Fn(&mut A, A) + Send + Sync,
        ) -> A {
            let parts = items.chunks(share(self, items));
            let folded = map_parts(self, parts, |part| part.iter().fold(init(), by_value(&add)));
            folded.reduce(by_value(merge)).unwrap_or_default()
        }
    }
}
