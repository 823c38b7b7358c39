//! Models of the queue alone. A segment has two slots here, and is retired on its own unless the
//! model says otherwise.

mod client;
mod closing;
mod counting;
mod item;
mod linking;
mod recycling;
mod removing;
mod slots;

const EITHER: [bool; 2] = [false, true];
