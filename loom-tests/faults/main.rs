//! Shows that the models can fail: seeds faults in a copy of the source, switches on one at a time,
//! and requires a model to catch it.
//!
//! `--check` only confirms that each fault still applies and compiles. Any other arguments select the
//! faults whose name or model contains one of them.

mod fault;
mod sandbox;
mod seeded;
mod seeds;
mod verdict;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, io, iter, thread};

use fault::Fault;
use sandbox::Sandbox;
use verdict::Verdict;

/// Returns whether every fault applies to the source as it stands, and compiles.
fn check(faults: &[&Fault]) -> io::Result<bool> {
    let Some(sandbox) = Sandbox::new("checked", faults)? else {
        return Ok(false);
    };
    let compiles = sandbox.check()?;
    if compiles {
        println!("all {} faults apply and compile", faults.len());
    }
    Ok(compiles)
}

/// Returns whether each of the `selected` faults was caught.
fn run(all: &[&Fault], selected: &[&Fault]) -> io::Result<bool> {
    // All are seeded, so that another selection needs no other build.
    let Some(sandbox) = Sandbox::new("mutant", all)? else {
        return Ok(false);
    };
    let Some(executable) = sandbox.build()? else {
        return Ok(false);
    };

    // A model that fails anyway would seem to catch every fault.
    let models = BTreeSet::from_iter(selected.iter().map(|fault| fault.model));
    let models = Vec::from_iter(models);
    let sound = count_in_parallel(&models, |model| passes(&executable, model))?;
    println!("{sound} of {} models pass with no fault", models.len());
    if sound < models.len() {
        return Ok(false);
    }

    let caught = count_in_parallel(selected, |fault| is_caught(&executable, fault))?;
    println!("{caught} of {} faults caught", selected.len());
    Ok(caught == selected.len())
}

fn is_caught(executable: &Path, fault: &Fault) -> io::Result<bool> {
    let verdict = Verdict::of(executable, fault.model, Some(fault.name))?;
    let is_caught = matches!(verdict, Verdict::Failed(_));
    let label = if is_caught { "caught" } else { "MISSED" };
    println!("{label}  {} ({} {verdict})", fault.name, fault.model);
    Ok(is_caught)
}

fn passes(executable: &Path, model: &str) -> io::Result<bool> {
    let verdict = Verdict::of(executable, model, None)?;
    let has_passed = matches!(verdict, Verdict::Passed);
    if !has_passed {
        println!("with no fault, {model} {verdict}");
    }
    Ok(has_passed)
}

/// How many of the items pass the `test`, which runs on every core.
fn count_in_parallel<T: Sync>(
    items: &[T],
    test: impl Fn(&T) -> io::Result<bool> + Sync,
) -> io::Result<usize> {
    let (cores, next) = (thread::available_parallelism()?.get(), AtomicUsize::new(0));
    let count = || -> io::Result<usize> {
        let taken = iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        taken.map(|item| test(item).map(usize::from)).sum()
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(count)));
        threads.into_iter().map(|t| t.join().unwrap()).sum()
    })
}

fn main() -> io::Result<ExitCode> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let all = Vec::from_iter(seeds::ALL.iter().copied().flatten());
    let is_selected = |fault: &&Fault| {
        let names = |text: &String| fault.name.contains(text) || fault.model.contains(text);
        arguments.is_empty() || arguments.iter().any(names)
    };
    let selected = Vec::from_iter(all.iter().copied().filter(is_selected));
    let has_passed = if arguments == ["--check"] {
        check(&all)?
    } else if selected.is_empty() {
        println!("no fault's name or model contains any of {arguments:?}");
        false
    } else {
        run(&all, &selected)?
    };
    Ok(ExitCode::from(u8::from(!has_passed)))
}
