//! The harness under `transom bench` and `tests/bench`. It is no interface for other programs.
//!
//! All processes of a team run the same code in step, and only the leader keeps time. Every
//! transport carries the same traffic from the same buffers, and they take turns of a few
//! milliseconds, so that a ratio compares what ran moments apart.
//!
//! | Module | Job |
//! |---|---|
//! | `figure` | what can be measured |
//! | `memory`, `team` | starts and pins the processes, and keeps them in step |
//! | `board` | a window and a doorbell for firmware's code on a thread |
//! | `measure` | a `Subject`'s turns, and their statistics |
//! | `payload` | what is sent, and the checks on what arrives |
//! | `pipe` | what a transport must offer, and linking its ports |
//! | `traffic` | who sends when: makes a `Subject` of a transport |
//! | `floor`, `socket`, `transom`, `tasks`, `wake` | the transports that both programs have |

#![doc(hidden)]

pub mod board;
pub mod figure;
pub mod floor;
pub mod measure;
pub mod memory;
pub mod payload;
pub mod pipe;
pub mod socket;
pub mod tasks;
pub mod team;
pub mod traffic;
pub mod transom;
pub mod wake;
