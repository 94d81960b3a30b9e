//! A ring of samples with one writer and any number of readers, in shared memory.
//!
//! The writer owns the *ring*, and each reader a *report*. Nobody writes the other's memory, so a
//! sample is published once however many read it, and no reader can spoil it for another. A short
//! sample lies in its entry and is copied out. A long one lies in a [`Chunk`] of the writer's pool,
//! and is read in place.
//!
//! ```text
//!            tail                     head
//!   retired   | a reader may take these |   not yet written
//! ```
//!
//! A chunk is reused once its entry is retired and no report names it. A *lossless* reader holds the
//! tail back, so the writer waits for it. Any other guards itself with a hazard pointer:
//!
//! | Reader | Writer |
//! |---|---|
//! | names the chunk in its report | moves the tail |
//! | full barrier | full barrier |
//! | gives the sample up if the tail has passed it | spares the chunks that reports name |
//!
//! One of the two must see the other. The writer never waits for such a reader, whose report can
//! only make it keep more chunks, up to its [`Limits`].

mod layout;
mod reader;
mod wake;
mod writer;

pub use layout::{Chunk, Entry, INLINE, Limits, MAX_HELD, MAX_LEN, REPORT_SIZE};
pub use reader::{Reader, release};
pub use writer::{Figures, Record, Subscription, Writer};
