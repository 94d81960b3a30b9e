//! Pool buffers that the user fills in place, and then offers.

use super::offers::Rendezvous;
use crate::endpoint::error::Error;
use crate::endpoint::protocols::state::Place;
use crate::layout::Capabilities;
use crate::link::{Buffer, Link, Port};

/// Whether a loan need not wait: two buffers are free, or the pool has turned out to have none.
pub fn is_ready_to_lend<P: Port>(link: &mut Link<P>) -> bool {
    let two = [link.take_buffer(), link.take_buffer()];
    let free = two.into_iter().rev().flatten().map(|buffer| link.give_back(buffer)).count();
    link.is_attached() && (free == 2 || link.buffer_limit() == 0)
}

impl Rendezvous {
    /// Takes a buffer for a loan, if one more stays for everything else.
    pub fn lend<P: Port>(&mut self, link: &mut Link<P>) -> Result<Buffer, Error> {
        let ready = is_ready_to_lend(link);
        if self.loans >= link.buffer_count() / 2 || link.buffer_limit() == 0 {
            return Err(Error::TooManyLoans(self.loans as usize));
        }
        let buffer = ready.then(|| link.take_buffer()).flatten().ok_or(Error::WouldBlock)?;
        self.loans += 1;
        Ok(buffer)
    }

    pub fn give_back<P: Port>(&mut self, link: &mut Link<P>, buffer: Buffer) {
        link.give_back(buffer);
        self.loans -= 1;
    }

    /// Returns the buffer of a send that is about to end, if it is a loan.
    #[inline]
    pub fn end_loan<P: Port>(&mut self, link: &mut Link<P>, place: &mut Place) {
        if P::PROFILE.has(Capabilities::LOANS)
            && matches!(place, Place::Loan(_))
            && let Place::Loan(buffer) = core::mem::replace(place, Place::Private)
        {
            self.give_back(link, buffer);
        }
    }
}
