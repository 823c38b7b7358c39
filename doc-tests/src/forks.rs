//! What a fork or a loop must not accept. This compiles, and each case below differs from it in one way.
//!
//! ```
//! let (pool, mut data, mut count) = (millpond::ThreadPool::new(1), vec![1], 0);
//! pool.fork(|| count += 1, || &data);
//! pool.for_each(&mut data, |n| *n += count);
//! pool.for_each((vec![1], &data), drop);
//! pool.try_for_each(0..1, |n| Err(n)).unwrap_err();
//! pool.map_collect(&data, |n| n);
//! pool.map_reduce(0..1, |n| n, |a, _| a);
//! ```
//!
//! Two halves that change one value, or one that reads what the other changes:
//!
//! ```compile_fail,E0499
//! let mut count = 0;
//! millpond::ThreadPool::new(1).fork(|| count += 1, || count += 1);
//! ```
//!
//! ```compile_fail,E0502
//! let mut data = vec![1];
//! millpond::ThreadPool::new(1).fork(|| data.push(2), || data.len());
//! ```
//!
//! A result that borrows from its own half, or from an owned item:
//!
//! ```compile_fail,E0515
//! millpond::ThreadPool::new(1).fork(|| (), || {
//!     let data = vec![1];
//!     &data
//! });
//! ```
//!
//! ```compile_fail,E0515
//! millpond::ThreadPool::new(1).map_collect(vec![1], |n| &n);
//! ```
//!
//! A result that outlives the items that it borrows:
//!
//! ```compile_fail,E0505
//! let data = vec![1];
//! let results = millpond::ThreadPool::new(1).map_collect(&data, |n| n);
//! drop(data);
//! drop(results);
//! ```
//!
//! A half, or the result of one, that is not `Send`:
//!
//! ```compile_fail,E0277
//! let shared = std::rc::Rc::new(1);
//! millpond::ThreadPool::new(1).fork(|| *shared, || ());
//! ```
//!
//! ```compile_fail,E0277
//! let shared = std::rc::Rc::new(1);
//! millpond::ThreadPool::new(1).fork(|| (), || *shared);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).fork(|| std::rc::Rc::new(1), || ());
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).fork(|| (), || std::rc::Rc::new(1));
//! ```
//!
//! A loop's function that changes what it captures, or is not `Sync`:
//!
//! ```compile_fail,E0594
//! let mut count = 0;
//! millpond::ThreadPool::new(1).for_each(0..1, |n| count += n);
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(0);
//! millpond::ThreadPool::new(1).for_each(0..1, |n| cell.set(n));
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(0);
//! millpond::ThreadPool::new(1).try_for_each(0..1, |n| Err(cell.replace(n)));
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(0);
//! millpond::ThreadPool::new(1).map_collect(0..1, |n| cell.set(n));
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(0);
//! millpond::ThreadPool::new(1).map_reduce(0..1, |n| cell.set(n), |a, _| a);
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(0);
//! millpond::ThreadPool::new(1).map_reduce(0..1, |n| n, |a, _| cell.replace(a));
//! ```
//!
//! A loop's function that reads the items that it is changing:
//!
//! ```compile_fail,E0502
//! let mut data = vec![1];
//! millpond::ThreadPool::new(1).for_each(&mut data, |n| *n = data.len());
//! ```
//!
//! Items that cannot go to another thread:
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).for_each(vec![std::rc::Rc::new(1)], drop);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).for_each(&mut [std::rc::Rc::new(1)], drop);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).for_each(&[std::cell::Cell::new(1)], drop);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).for_each((0..1, vec![std::rc::Rc::new(1)]), drop);
//! ```
//!
//! A loop's result or error that is not `Send`:
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).map_collect(0..1, std::rc::Rc::new);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).map_reduce(0..1, std::rc::Rc::new, |a, _| a);
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).try_for_each(0..1, |n| Err(std::rc::Rc::new(n)));
//! ```
//!
//! Another kind of items:
//!
//! ```compile_fail,E0277
//! struct Mine;
//! impl millpond::Items for Mine {
//!     type Item = u8;
//! }
//! ```
