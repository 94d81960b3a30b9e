//! What topics and services have in common.

use transom_linux::{Config, MAX_NAME, SetupError, Waiting};
use transom_patterns::ring::MAX_LEN;

use crate::error::{Error, Result, setting};
use crate::types::{Payload, Type};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub name: String,
    /// The payload and the header, or the request and the reply, and what errors call them.
    pub types: [Type; 2],
    pub parts: [&'static str; 2],
    pub waiting: Waiting,
    /// Only says who is admitted.
    pub admission: Config,
    pub max_backlog: usize,
}

impl Settings {
    pub fn new(name: &str, types: [Type; 2], parts: [&'static str; 2]) -> Self {
        Self {
            name: name.into(),
            types,
            parts,
            waiting: Waiting::SpinThenSleep(std::time::Duration::from_micros(100)),
            admission: Config::new(),
            max_backlog: 128 << 20,
        }
    }

    /// `A` and `B` are the Rust types that stand for the two types.
    pub fn check<A: Payload + ?Sized, B: Payload + ?Sized>(&self) -> Result<()> {
        check_name(&self.name, MAX_NAME)?;
        for (it, size) in self.types.iter().zip([A::SIZE, B::SIZE]) {
            check_name(it.name(), Type::MAX_NAME)?;
            let sizes = size.filter(|&size| size != 0).map_or(0..=MAX_LEN, |size| size..=size);
            setting("a type's size", it.size(), sizes)?;
        }
        setting("max_backlog", self.max_backlog, 1..=usize::MAX)
    }

    pub fn matches(&self, theirs: [Type; 2]) -> Result<()> {
        for ((ours, theirs), part) in self.types.iter().zip(theirs).zip(self.parts) {
            if *ours != theirs {
                return Err(Error::Mismatch {
                    part,
                    ours: ours.clone().into(),
                    theirs: theirs.into(),
                });
            }
        }
        Ok(())
    }
}

fn check_name(name: &str, limit: usize) -> Result<()> {
    let error = match name.chars().find(|c| c.is_control()) {
        _ if name.is_empty() => SetupError::EmptyName,
        _ if name.len() > limit => SetupError::NameTooLong { len: name.len(), limit },
        Some(bad) => SetupError::BadName(name.into(), bad),
        None => return Ok(()),
    };
    Err(error.into())
}

/// The methods of a builder that has `settings`.
macro_rules! common_settings {
    () => {
        /// How blocking calls wait. By default they spin for up to 100 µs and then sleep.
        pub fn waiting(mut self, waiting: $crate::Waiting) -> Self {
            self.settings.waiting = waiting;
            self
        }

        /// Admits this user too, and not only this process's own. Each side must admit the other.
        pub fn allow_user(mut self, uid: u32) -> Self {
            self.settings.admission = self.settings.admission.allow_user(uid);
            self
        }

        /// Admits the members of this group too.
        pub fn allow_group(mut self, gid: u32) -> Self {
            self.settings.admission = self.settings.admission.allow_group(gid);
            self
        }

        /// Admits whomever an endpoint with these settings would: by user, by group or by your own
        /// test. It replaces any earlier [`allow_user`](Self::allow_user) or group.
        pub fn allow_like(mut self, config: &transom_linux::Config) -> Self {
            self.settings.admission = config.clone();
            self
        }
    };
}
pub(crate) use common_settings;
