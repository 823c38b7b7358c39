//! What must not escape a scope. This compiles, and each case below differs from it in one way.
//!
//! ```
//! let (pool, data) = (millpond::ThreadPool::new(1), vec![1]);
//! pool.scope(|s| drop(s.spawn(|| &data)));
//! pool.scope(|s| drop(s.map(&data, |n| n)));
//! ```
//!
//! A borrow of something that dies inside the scope:
//!
//! ```compile_fail,E0373
//! millpond::ThreadPool::new(1).scope(|s| {
//!     let data = vec![1];
//!     s.spawn(|| data.len());
//! });
//! ```
//!
//! ```compile_fail,E0597
//! millpond::ThreadPool::new(1).scope(|s| {
//!     let data = vec![1];
//!     s.map(&data, |n| *n).next();
//! });
//! ```
//!
//! A borrow of something that dies with the parent job:
//!
//! ```compile_fail,E0373
//! millpond::ThreadPool::new(1).scope(|s| {
//!     s.spawn(|| {
//!         let data = vec![1];
//!         s.spawn(|| data.len());
//!     });
//! });
//! ```
//!
//! A handle, a map or the scope itself:
//!
//! ```compile_fail
//! let handle = millpond::ThreadPool::new(1).scope(|s| s.spawn(|| 1));
//! ```
//!
//! ```compile_fail
//! let map = millpond::ThreadPool::new(1).scope(|s| s.map(0..1, |n| n));
//! ```
//!
//! ```compile_fail,E0521
//! let mut escaped = None;
//! millpond::ThreadPool::new(1).scope(|s| escaped = Some(s));
//! ```
//!
//! ```compile_fail,E0521
//! let pool = millpond::ThreadPool::new(1);
//! pool.scope(|s| pool.execute(move || drop(s.spawn(|| 1))));
//! ```
//!
//! Two jobs that change one value:
//!
//! ```compile_fail,E0499
//! let mut count = 0;
//! millpond::ThreadPool::new(1).scope(|s| {
//!     s.spawn(|| count += 1);
//!     s.spawn(|| count += 1);
//! });
//! ```
//!
//! A capture or a result that is not `Send`:
//!
//! ```compile_fail,E0277
//! let shared = std::rc::Rc::new(1);
//! millpond::ThreadPool::new(1).scope(|s| drop(s.spawn(|| *shared)));
//! ```
//!
//! ```compile_fail,E0277
//! millpond::ThreadPool::new(1).scope(|s| drop(s.spawn(|| std::rc::Rc::new(1))));
//! ```
//!
//! The same holds for a `TryScope`. This compiles:
//!
//! ```
//! let (pool, data) = (millpond::ThreadPool::new(1), vec![1]);
//! let _ = pool.try_scope(|s| Ok(s.spawn(|| Err(&data))));
//! ```
//!
//! A borrow of something that dies inside it, the scope itself, or an error that is not `Send`:
//!
//! ```compile_fail,E0373
//! let _ = millpond::ThreadPool::new(1).try_scope(|s| {
//!     let data = vec![1];
//!     Ok(s.spawn(|| Err(data.len())))
//! });
//! ```
//!
//! ```compile_fail,E0521
//! let mut escaped = None;
//! let _ = millpond::ThreadPool::new(1).try_scope(|s| Ok::<_, ()>(escaped = Some(s)));
//! ```
//!
//! ```compile_fail,E0277
//! let _ = millpond::ThreadPool::new(1).try_scope(|_| Err::<(), _>(std::rc::Rc::new(1)));
//! ```
