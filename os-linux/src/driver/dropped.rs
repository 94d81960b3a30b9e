//! The views whose guards have been dropped, perhaps on another thread, until their endpoint releases them.

use std::sync::{Mutex, PoisonError};

use crate::sys::poller::Poller;
use crate::sys::waker::Waker;
use crate::{SetupError, View};

pub(crate) struct Dropped {
    views: Mutex<Vec<View>>,
    waker: Waker,
}

impl Dropped {
    pub fn new(poller: &Poller) -> Result<Self, SetupError> {
        Ok(Self { views: Mutex::default(), waker: Waker::new(poller)? })
    }

    pub fn push(&self, view: View) {
        let mut views = self.views.lock().unwrap_or_else(PoisonError::into_inner);
        views.push(view);
        if views.len() == 1 {
            self.waker.wake();
        }
    }

    pub fn take(&self) -> Vec<View> {
        match self.waker.take() {
            true => std::mem::take(&mut *self.views.lock().unwrap_or_else(PoisonError::into_inner)),
            false => Vec::new(),
        }
    }
}
