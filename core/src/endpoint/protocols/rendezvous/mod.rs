//! One peer's large messages, from the offer to the receiver's last word.
//!
//! ```text
//!   sender                        receiver
//!   Offered  ------ OFFER ----->  (stored until a receive matches)
//!                                 Pulling: peer copy, as far as it goes
//!   Sending  <----- ACCEPT -----  for any rest
//!            ------ DATA ... -->  Receiving
//!   Offered
//!   complete <----- DONE -------  complete
//! ```
//!
//! Where SAR has proved faster than peer copy, the receiver accepts at once, and pulls only as a
//! `Fallback`. Between Linux processes, the first bytes then go `ahead` of the answer.
//!
//! A sender cancels with WITHDRAW, which a receiver that has matched ignores, and aborts with
//! REVOKE. A receiver aborts with DONE. None of these frames needs credit.

mod ahead;
mod ahead_state;
mod batch;
mod data;
mod frames;
#[cfg(feature = "gpu")]
mod gpu;
mod loans;
mod offers;

pub use ahead::has_ahead;
pub use frames::{offer, send_done};
pub use loans::is_ready_to_lend;
pub use offers::Rendezvous;
