//! Fork-join and recursive scopes, against rayon and chili, with serial code as the reference.

mod libraries;
pub mod work;

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::support::race::{Entrant, Measure, Race};
use libraries::{Library, Runner};
use work::{Node, Task};

/// A sample repeats its load for at least this long.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(50);

/// Takes one sample, in microseconds a run, and checks the results.
type Load = fn(&mut Runner<'_>) -> f64;

pub fn races() -> Vec<Race> {
    let forks: [(&str, Load); 9] = [
        ("fib(30)", |run| repeat(run, || Task::Fib(30), 832_040)),
        ("small tree", small_tree),
        ("large tree", large_tree),
        ("quicksort", quicksort),
        ("12 queens", |run| repeat(run, || Task::Queens(12), 14_200)),
        ("comb", |run| comb(run, 200, 150)),
        ("halves of 3 ms", |run| comb(run, 2, 3_000)),
        ("halves of 0.5 ms", |run| comb(run, 2, 500)),
        ("halves of 0.1 ms", |run| comb(run, 2, 100)),
    ];
    let scopes: [(&str, Load); 2] = [
        ("nested scopes", |run| {
            repeat(run, || Task::FibByScopes(27), 196_418)
        }),
        ("tree of spawns", |run| {
            repeat(run, || Task::ScopeTree(9), 1 << 18)
        }),
    ];

    use Library::{Chili, Millpond, Rayon, Serial};
    let all = [Millpond, Rayon, Chili, Serial];
    let forks = forks.map(|cell| race("forks", cell, &all));
    let scopes = scopes.map(|cell| race("recursive scopes", cell, &[Millpond, Rayon, Serial]));
    forks.into_iter().chain(scopes).collect()
}

fn race(load: &'static str, (cell, sample): (&str, Load), libraries: &[Library]) -> Race {
    let entrant = |&library: &Library| Entrant {
        name: library.name(),
        is_peer: matches!(library, Library::Rayon | Library::Chili),
        measure: Measure::Cost("µs", Box::new(move || library.with_new_pool(sample))),
    };
    Race {
        load,
        cell: cell.into(),
        entrants: libraries.iter().map(entrant).collect(),
    }
}

/// The mean of the times that `time_one` returns. The first is a warm-up, unless it fills the sample.
pub fn mean_micros(mut time_one: impl FnMut() -> Duration) -> f64 {
    let (mut total, mut runs) = (time_one(), 1);
    if total < SHORTEST_SAMPLE {
        (total, runs) = (Duration::ZERO, 0);
    }
    while total < SHORTEST_SAMPLE {
        total += time_one();
        runs += 1;
    }
    total.as_secs_f64() * 1e6 / f64::from(runs)
}

fn time(run: &mut Runner<'_>, task: Task<'_>, expected: u64) -> Duration {
    let start = Instant::now();
    let result = run(black_box(task));
    let elapsed = start.elapsed();
    assert_eq!(result, expected);
    elapsed
}

fn repeat<'a>(run: &mut Runner<'_>, task: impl Fn() -> Task<'a>, expected: u64) -> f64 {
    mean_micros(|| time(run, task(), expected))
}

// Each tree is built once, so that every library finds its nodes at the same addresses.
fn small_tree(run: &mut Runner<'_>) -> f64 {
    static TREE: LazyLock<Node> = LazyLock::new(|| Node::tree(10));
    repeat(run, || Task::Sum(&TREE), (1 << 10) - 1)
}

fn large_tree(run: &mut Runner<'_>) -> f64 {
    static TREE: LazyLock<Node> = LazyLock::new(|| Node::tree(22));
    repeat(run, || Task::Sum(&TREE), (1 << 22) - 1)
}

fn quicksort(run: &mut Runner<'_>) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    let shuffled = Vec::from_iter((0..1_000_000).map(|_| random.u32(..)));
    let mut sorted = shuffled.clone();
    sorted.sort_unstable();
    mean_micros(|| {
        let mut numbers = shuffled.clone();
        let elapsed = time(run, Task::Sort(&mut numbers), sorted.len() as u64);
        assert!(numbers == sorted, "the sort went wrong");
        elapsed
    })
}

fn comb(run: &mut Runner<'_>, leaves: u64, micros: u64) -> f64 {
    let steps = work::steps_in(micros);
    repeat(run, || Task::Comb { leaves, steps }, leaves * steps)
}
