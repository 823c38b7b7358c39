//! Runs the code in the README and the manual as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/results.md")]
mod results {}

#[doc = include_str!("../../docs/threads.md")]
mod threads {}

#[doc = include_str!("../../docs/back-pressure.md")]
mod back_pressure {}

#[doc = include_str!("../../docs/scopes.md")]
mod scopes {}

#[doc = include_str!("../../docs/maps.md")]
mod maps {}

#[doc = include_str!("../../docs/shutdown.md")]
mod shutdown {}

#[doc = include_str!("../../docs/panics.md")]
mod panics {}

#[doc = include_str!("../../docs/monitoring.md")]
mod monitoring {}

#[doc = include_str!("../../docs/memory.md")]
mod memory {}

#[doc = include_str!("../../docs/forks.md")]
mod forks {}

#[doc = include_str!("../../docs/scheduling.md")]
mod scheduling {}

#[doc = include_str!("../../docs/cancelling.md")]
mod cancelling {}

#[cfg(feature = "futures")]
#[doc = include_str!("../../docs/futures.md")]
mod futures_page {}

#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[doc = include_str!("../../docs/handlers.md")]
mod handlers {}

#[doc = include_str!("../../docs/graphs.md")]
mod graphs {}

#[cfg(all(feature = "process", unix))]
#[doc = include_str!("../../docs/processes.md")]
mod processes {}

#[doc = include_str!("../../docs/servers.md")]
mod servers {}
