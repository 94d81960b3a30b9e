//! What users call: the endpoint, its shared and async handles, streams and inspection.

pub(crate) mod endpoint;
pub mod inspect;
pub(crate) mod stream;
