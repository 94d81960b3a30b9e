//! Scripted scenes between a server and its clients, for states that random traffic seldom reaches.
//!
//! Nothing runs unless the scene says so. A seed only chooses the copy engines, and which slots are
//! reached by their address.

/// Makes a test of each of these scenes, which plays it in both profiles.
macro_rules! in_both_profiles {
    ($($scene:ident),* $(,)?) => {
        mod both {
            $(#[test]
            fn $scene() {
                $crate::sim::scenes::stage::play(super::$scene::<true>);
                $crate::sim::scenes::stage::play(super::$scene::<false>);
            })*
        }
    };
}

mod backlog;
mod credit;
mod early;
mod ends;
mod idle;
mod lies;
mod memory;
mod order;
mod refusals;
mod stage;
mod stalls;
mod work;
