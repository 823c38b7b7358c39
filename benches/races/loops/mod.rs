//! Parallel loops, against rayon, paralight and forkunion, with serial code as the reference.

mod libraries;

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::forks::{mean_micros, work};
use crate::support::race::{Entrant, Measure, Race};
use libraries::Library;

#[derive(Clone, Copy)]
enum Load {
    Integers,
    Uneven,
    Saxpy,
    Histogram,
    Filter,
    Sum(usize),
}

pub fn races() -> Vec<Race> {
    let cells = [
        ("integers", Load::Integers),
        ("uneven", Load::Uneven),
        ("saxpy", Load::Saxpy),
        ("histogram", Load::Histogram),
        ("filter", Load::Filter),
        ("large sum", Load::Sum(1 << 20)),
        ("small sum", Load::Sum(2_000)),
    ];
    let race = |(cell, load): (&str, Load)| Race {
        load: "loops",
        cell: cell.into(),
        entrants: vec![
            entrant::<millpond::ThreadPool>(load),
            entrant::<rayon::ThreadPool>(load),
            entrant::<paralight::threads::ThreadPool>(load),
            #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
            entrant::<forkunion::ThreadPool>(load),
            entrant::<libraries::Serial>(load),
        ],
    };
    cells.map(race).into()
}

/// The process's CPU time, with a loop over 2,000 floats every 4 ms on a pool of 32.
#[cfg(target_os = "linux")]
pub fn cpu() -> Race {
    fn percent_of_a_core(pool: &mut impl Library) -> f64 {
        let cpu_micros = || super::costs::microseconds(libc::CLOCK_PROCESS_CPUTIME_ID);
        let mut floats = vec![1.0_f32; 2_000];
        // The workers start and fall asleep.
        std::thread::sleep(Duration::from_millis(50));
        let (before, start) = (cpu_micros(), Instant::now());
        for _ in 0..50 {
            pool.change(&mut floats, |x| *x = x.sqrt() + 1.0);
            std::thread::sleep(Duration::from_millis(4));
        }
        (cpu_micros() - before) / start.elapsed().as_secs_f64() / 1e4
    }
    let ours = || percent_of_a_core(&mut millpond::ThreadPool::new(32));
    let theirs = || percent_of_a_core(&mut crate::support::pools::rayon(32));
    Race {
        load: "CPU of small loops",
        cell: "32 workers".into(),
        entrants: vec![
            super::cost("millpond", false, "% of a core", ours),
            super::cost("rayon", true, "% of a core", theirs),
        ],
    }
}

fn entrant<L: Library>(load: Load) -> Entrant {
    let sample = move || L::with_new_pool(|pool| sample(pool, load));
    Entrant {
        name: L::NAME,
        is_peer: !matches!(L::NAME, "millpond" | "serial"),
        measure: Measure::Cost("µs", Box::new(sample)),
    }
}

/// Takes one sample, in microseconds a loop, and checks the results.
fn sample(pool: &mut impl Library, load: Load) -> f64 {
    match load {
        Load::Integers => integers(pool),
        Load::Uneven => uneven(pool),
        Load::Saxpy => saxpy(pool),
        Load::Histogram => histogram(pool),
        Load::Filter => filter(pool),
        Load::Sum(len) => {
            let halves = vec![0.5_f32; len];
            mean_micros(|| time(|| pool.sum(black_box(&halves), |&x| x), len as f32 / 2.0))
        }
    }
}

fn time<T: PartialEq<E>, E>(run: impl FnOnce() -> T, expected: E) -> Duration {
    let start = Instant::now();
    let result = run();
    let elapsed = start.elapsed();
    assert!(result == expected, "a loop went wrong");
    elapsed
}

fn random_numbers() -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..2_000_000).map(|_| random.u32(..)))
}

fn integers(pool: &mut impl Library) -> f64 {
    let advance =
        |number: &mut u64| *number = number.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
    let mut numbers = Vec::from_iter(0..65_536);
    // The step is affine, so what becomes of 0 and 1 says what becomes of every number.
    let (mut zero, mut one) = (0, 1);
    let mean = mean_micros(|| {
        advance(&mut zero);
        advance(&mut one);
        time(|| pool.change(black_box(&mut numbers), advance), ())
    });
    // A check after each run would draw all the numbers into this core's cache.
    for (index, number) in (0_u64..).zip(numbers) {
        let offset = index.wrapping_mul(one.wrapping_sub(zero));
        assert_eq!(number, zero.wrapping_add(offset));
    }
    mean
}

/// The slow items come in a row, so that equal shares of the items are not equal shares of the work.
fn uneven(pool: &mut impl Library) -> f64 {
    let mut items = vec![work::steps_in(1); 4_096];
    items[3_000..3_064].fill(work::steps_in(200));
    let total: u64 = items.iter().sum();
    mean_micros(|| time(|| pool.sum(&items, |&steps| work::compute(steps)), total))
}

fn saxpy(pool: &mut impl Library) -> f64 {
    let (xs, mut ys, mut runs) = (vec![0.5_f32; 4 << 20], vec![1.0; 4 << 20], 0.0);
    let factor = black_box(2.0);
    let mean = mean_micros(|| {
        runs += 1.0;
        time(
            || pool.change_by(&mut ys, &xs, move |y, x| *y += factor * x),
            (),
        )
    });
    assert!(ys.iter().all(|&y| y == 1.0 + runs));
    mean
}

fn histogram(pool: &mut impl Library) -> f64 {
    let numbers = random_numbers();
    let count = |bins: &mut Vec<u32>, &number: &u32| bins[number as usize % 4096] += 1;
    let add =
        |bins: &mut Vec<u32>, more: Vec<u32>| bins.iter_mut().zip(more).for_each(|(a, b)| *a += b);
    let expected = libraries::Serial.fold(&numbers, || vec![0; 4096], count, add);
    mean_micros(|| {
        time(
            || pool.fold(&numbers, || vec![0; 4096], count, add),
            &expected[..],
        )
    })
}

/// paralight does not keep the order of the items, so only their number is checked.
fn filter(pool: &mut impl Library) -> f64 {
    let numbers = random_numbers();
    let keep = |kept: &mut Vec<u32>, &number: &u32| {
        if number % 16 == 0 {
            kept.push(number);
        }
    };
    let expected = libraries::Serial
        .fold(&numbers, Vec::new, keep, Vec::extend)
        .len();
    mean_micros(|| {
        time(
            || pool.fold(&numbers, Vec::new, keep, Vec::extend).len(),
            expected,
        )
    })
}
