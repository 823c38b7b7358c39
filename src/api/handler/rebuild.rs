//! A handler that is replaced after it has panicked.

use std::panic;

use crate::base::error::BoxError;
use crate::base::unwind::{self, Reporter};

pub(super) struct Rebuilding<F, H> {
    /// Missing only if the last call of the factory failed.
    handler: Option<H>,
    factory: F,
    reporter: Reporter,
}

impl<F: Fn() -> Result<H, BoxError>, H> Rebuilding<F, H> {
    pub(super) fn new(factory: F, reporter: Reporter) -> Result<Self, BoxError> {
        Ok(Self {
            handler: Some(factory()?),
            factory,
            reporter,
        })
    }

    /// The handler's panic goes on to the caller, once the factory has been tried.
    pub(super) fn call<M, R>(&mut self, message: M) -> R
    where
        H: FnMut(M) -> R,
    {
        let handler = match &mut self.handler {
            Some(handler) => handler,
            None => match unwind::catch(|| self.make_or_panic()) {
                Ok(handler) => self.handler.insert(handler),
                Err(payload) => {
                    // If the unwind dropped it, a panic in its destructor would abort the process.
                    self.reporter.guard(|| drop(message));
                    panic::resume_unwind(payload)
                }
            },
        };
        unwind::catch(|| handler(message)).unwrap_or_else(|payload| {
            self.rebuild();
            panic::resume_unwind(payload)
        })
    }

    fn make_or_panic(&self) -> H {
        (self.factory)().unwrap_or_else(|error| {
            let mut cause = String::new();
            self.reporter.guard(|| cause = error.to_string());
            self.reporter.guard(|| drop(error));
            panic!("the handler could not be rebuilt after a panic: {cause}")
        })
    }

    fn rebuild(&mut self) {
        // The old one goes first, since it may hold a file or a lock that the new one needs.
        self.reporter.guard(|| drop(self.handler.take()));
        self.reporter.guard(|| match (self.factory)() {
            Ok(handler) => self.handler = Some(handler),
            Err(error) => self.reporter.report(Box::new(error)),
        });
    }
}
