//! Trace points for frames and changes of state. They show no payload.

/// Goes to `log`, to defmt, or nowhere. The format must suit both.
macro_rules! trace {
    ($format:literal $(, $value:expr)*) => {{
        #[cfg(feature = "log")]
        log::trace!($format $(, $value)*);
        #[cfg(all(feature = "defmt", not(feature = "log")))]
        defmt::trace!($format $(, $value)*);
        #[cfg(not(any(feature = "defmt", feature = "log")))]
        let _ = || _ = ($(&$value,)*);
    }};
}

pub(crate) use trace;
