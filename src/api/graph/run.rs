//! Runs a graph in a scope. Whichever job meets a node's last need starts it, so none waits.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::nodes::Graph;
use super::outcome::{Outcome, StepError};
use crate::api::pool::ThreadPool;
use crate::api::scope::Scope;
use crate::base::error::{JobError, JobFault};
use crate::base::first::First;
use crate::base::unwind;
use crate::thread::counts::Event;
use crate::thread::membership::record;

/// # Steps that depend on each other
impl ThreadPool {
    /// Calls `step` for each key of `graph`, as soon as that key's dependencies are done.
    ///
    /// `step` receives the key and the results of its dependencies, in the order in which those
    /// were listed. It may borrow local data, as in a [`scope`](Self::scope).
    ///
    /// This blocks until the run ends, and returns an [`Outcome`] for each key in the order of
    /// [`Graph::keys`]. If a step fails or panics, only the steps that depend on it are skipped.
    /// Every result stays in memory until the run ends.
    ///
    /// # Examples
    ///
    /// ```
    /// // Each step adds its own key to the results of its dependencies.
    /// let graph = millpond::Graph::new([(1, vec![]), (20, vec![]), (300, vec![1, 20])])?;
    /// let outcomes = millpond::global().run_graph(&graph, |key, inputs: &[&u32]| {
    ///     Ok::<_, String>(key + inputs.iter().copied().sum::<u32>())
    /// });
    /// assert_eq!(outcomes[2].value(), Some(&321));
    /// # Ok::<(), millpond::GraphError>(())
    /// ```
    pub fn run_graph<K, T, E, F>(&self, graph: &Graph<K>, step: F) -> Vec<Outcome<T, E>>
    where
        K: Sync,
        T: Send + Sync,
        E: Send,
        F: Fn(&K, &[&T]) -> Result<T, E> + Sync,
    {
        self.run_steps(graph, step, None)
    }

    /// Like [`run_graph`](Self::run_graph), but the first failure [cancels](Scope::cancel) all
    /// other steps.
    ///
    /// If every step succeeds, this returns their values in the order of [`Graph::keys`].
    ///
    /// # Errors
    ///
    /// Returns a [`StepError`] for the first step that returned an error, panicked, or was refused
    /// or discarded by the pool.
    ///
    /// # Examples
    ///
    /// ```
    /// let graph = millpond::Graph::new([("app", vec!["lib"]), ("lib", vec![])])?;
    /// let built = millpond::global().try_run_graph(&graph, |key, _: &[&()]| match *key {
    ///     "lib" => Err("a syntax error"),
    ///     _ => Ok(()),
    /// });
    /// assert_eq!(built.unwrap_err().to_string(), r#"step "lib" failed: a syntax error"#);
    /// # Ok::<(), millpond::GraphError>(())
    /// ```
    #[allow(clippy::missing_panics_doc, reason = "a recorded failure has an error")]
    pub fn try_run_graph<K, T, E, F>(
        &self,
        graph: &Graph<K>,
        step: F,
    ) -> Result<Vec<T>, StepError<K, E>>
    where
        K: Clone + Sync,
        T: Send + Sync,
        E: Send,
        F: Fn(&K, &[&T]) -> Result<T, E> + Sync,
    {
        let first_failure = First::new();
        let mut outcomes = self.run_steps(graph, step, Some(&first_failure));
        // A discard drops steps without running anything that could record a failure.
        let discarded = || outcomes.iter().position(Outcome::is_aborted);
        match first_failure.take().or_else(discarded) {
            None => Ok(outcomes.into_iter().filter_map(Outcome::ok).collect()),
            Some(node) => {
                let error = StepError::new(graph.keys[node].clone(), outcomes.swap_remove(node));
                unwind::returning(Err(error.expect("the step has failed")), outcomes)
            }
        }
    }

    fn run_steps<K, T, E, F>(
        &self,
        graph: &Graph<K>,
        step: F,
        first_failure: Option<&First<usize>>,
    ) -> Vec<Outcome<T, E>>
    where
        K: Sync,
        T: Send + Sync,
        E: Send,
        F: Fn(&K, &[&T]) -> Result<T, E> + Sync,
    {
        let run = Run {
            graph,
            step,
            unmet: graph.needs.degrees().map(AtomicUsize::new).collect(),
            results: graph.keys.iter().map(|_| OnceLock::new()).collect(),
            first_failure,
        };
        self.scope_allowing_loss(|scope| {
            for node in graph.needs.leaves() {
                run.spawn(node, scope);
            }
        });
        run.into_outcomes()
    }
}

struct Run<'a, K, T, E, F> {
    graph: &'a Graph<K>,
    step: F,
    /// How many needs of each node are not done.
    unmet: Vec<AtomicUsize>,
    /// Only the one job that runs or loses a node sets its result, so no setter waits for another.
    results: Vec<OnceLock<NodeResult<T, E>>>,
    /// Present if the run stops at its first failure.
    first_failure: Option<&'a First<usize>>,
}

/// The box keeps each result small. The lock is never taken, and only makes an `E` `Sync`.
type NodeResult<T, E> = Result<T, Box<Mutex<Outcome<T, E>>>>;

impl<K, T, E, F> Run<'_, K, T, E, F>
where
    K: Sync,
    T: Send + Sync,
    E: Send,
    F: Fn(&K, &[&T]) -> Result<T, E> + Sync,
{
    fn spawn<'scope>(&'scope self, node: usize, scope: &'scope Scope<'scope, '_>) {
        let job = scope.spawn_with(move || self.run_from(node, scope), true);
        // A refusal shows at once. The handle is not kept, so that ended tasks do not pile up.
        if let Some(Err(error)) = job.is_finished().then(|| job.join()) {
            self.fail(node, Outcome::Aborted(error), scope);
        }
    }

    /// Runs `node`, and then a line of its dependents for as long as no other job waits. Through
    /// the queue, a chain would change cores at every link.
    fn run_from<'scope>(&'scope self, mut node: usize, scope: &'scope Scope<'scope, '_>) {
        while self.evaluate(node, scope) {
            let mut last_ready = None;
            for &next in self.graph.needed_by.of(node) {
                // AcqRel: pairs with itself, so the last to arrive sees the others' values.
                if self.unmet[next].fetch_sub(1, AcqRel) == 1 {
                    if let Some(sibling) = last_ready.replace(next) {
                        self.spawn(sibling, scope);
                    }
                }
            }
            match last_ready {
                Some(next) if scope.try_bypass() => node = next,
                Some(next) => return self.spawn(next, scope),
                None => return,
            }
        }
    }

    /// Returns whether the node is done.
    fn evaluate(&self, node: usize, scope: &Scope<'_, '_>) -> bool {
        let input = |&need: &usize| match self.results[need].get() {
            Some(Ok(value)) => value,
            _ => unreachable!("a node starts once its needs are done"),
        };
        let inputs = Vec::from_iter(self.graph.needs.of(node).iter().map(input));
        let failure = match unwind::catch(|| (self.step)(&self.graph.keys[node], &inputs)) {
            Ok(Ok(value)) => {
                self.results[node].get_or_init(|| Ok(value));
                return true;
            }
            Ok(Err(error)) => Outcome::Failed(error),
            Err(payload) => {
                record(Event::Panicked);
                Outcome::Aborted(JobError::panicked(payload))
            }
        };
        self.fail(node, failure, scope);
        false
    }

    fn fail(&self, node: usize, failure: Outcome<T, E>, scope: &Scope<'_, '_>) {
        self.results[node].get_or_init(|| Err(Box::new(Mutex::new(failure))));
        if let Some(first_failure) = self.first_failure {
            first_failure.set(node);
            scope.cancel();
        }
    }

    fn into_outcomes(self) -> Vec<Outcome<T, E>> {
        let results = self.results.into_iter().map(OnceLock::into_inner);
        let outcome = |(result, unmet): (Option<NodeResult<T, E>>, AtomicUsize)| match result {
            Some(Ok(value)) => Outcome::Done(value),
            Some(Err(failure)) => failure.into_inner().unwrap_or_else(PoisonError::into_inner),
            None if unmet.into_inner() > 0 => Outcome::Skipped,
            // It was ready and left no failure, so it was dropped from the queue.
            None => Outcome::Aborted(JobError(JobFault::Discarded)),
        };
        unwind::returning(results.zip(self.unmet).map(outcome).collect(), self.step)
    }
}
