//! Doctests that are no part of the crate's own documentation.

#![cfg(doctest)]

mod forks;
mod manual;
mod scopes;
