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
//! Where SAR has proved faster than peer copy, the receiver accepts at once, and is `Hedged`.
//!
//! A sender cancels with WITHDRAW, which a receiver that has matched ignores, and aborts with
//! REVOKE. A receiver aborts with DONE. None of these frames needs credit.

mod data;
mod offers;

pub use offers::{Rendezvous, is_ready_to_lend, offer, send_done};
