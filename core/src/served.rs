//! State that only a service or a copy engine ever makes.
//!
//! A [`Profile`](crate::link::Profile) leaves their code out, but a constant cannot change the size
//! of a type. The feature `messages-only` does: firmware that is built with it has no such value,
//! so an enum's variant or an `Option` that holds one takes no room.

use core::ops::{Deref, DerefMut};

/// Whether there can be any.
pub const SERVES: bool = !cfg!(all(feature = "messages-only", target_os = "none"));

cfg_select! {
    all(feature = "messages-only", target_os = "none") => {
        #[derive(Clone, Copy, Debug)]
        pub struct Served<T>(core::convert::Infallible, core::marker::PhantomData<T>);

        impl<T> Served<T> {
            pub fn new(_: T) -> Option<Self> {
                None
            }

            pub fn into_inner(self) -> T {
                match self.0 {}
            }
        }

        impl<T> Deref for Served<T> {
            type Target = T;

            fn deref(&self) -> &T {
                match self.0 {}
            }
        }

        impl<T> DerefMut for Served<T> {
            fn deref_mut(&mut self) -> &mut T {
                match self.0 {}
            }
        }
    }
    _ => {
        #[derive(Clone, Copy, Debug)]
        #[repr(transparent)]
        pub struct Served<T>(T);

        impl<T> Served<T> {
            /// It is there if [`SERVES`].
            #[inline(always)]
            pub fn new(value: T) -> Option<Self> {
                Some(Self(value))
            }

            #[inline]
            pub fn into_inner(self) -> T {
                self.0
            }
        }

        impl<T> Deref for Served<T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T> DerefMut for Served<T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.0
            }
        }
    }
}
