//! The calls of `transom_topics.h`.

mod calls;
mod objects;
mod open;
mod publishing;
mod samples;
