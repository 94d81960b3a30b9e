//! A topic's name, types and settings.

use std::marker::PhantomData;

use transom_patterns::ring::{Limits, MAX_HELD};

use super::publisher::Publisher;
use super::subscriber::{Subscriber, Terms};
use crate::error::{Result, setting};
use crate::link::{Settings, common_settings};
use crate::types::{Payload, Type, Value};

/// A topic's name and types, and the settings for joining it. `T` is the payload, and `H` the header.
///
/// ```
/// use transom_topics::Topic;
/// use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};
///
/// #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
/// #[repr(C)]
/// struct Pose {
///     x: f64,
///     y: f64,
/// }
///
/// let topic = Topic::new("robot/pose-in-the-docs").payload::<Pose>().history(1);
/// let mut publisher = topic.publisher()?;
/// publisher.publish(&Pose { x: 1.0, y: 2.0 })?;
/// assert_eq!(topic.subscriber()?.recv()?.get().y, 2.0);
/// # Ok::<(), transom_topics::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Topic<T: ?Sized = [u8], H = ()> {
    settings: Settings,
    choices: Choices,
    types: PhantomData<fn(&T, H)>,
}

#[derive(Clone, Copy, Debug)]
struct Choices {
    depth: usize,
    lossless: bool,
    history: usize,
    any_type: bool,
    max_depth: usize,
    max_held: usize,
    never_wait: bool,
}

impl Topic {
    /// A topic of bytes of any length, without a header. The name has up to
    /// [`MAX_NAME`](crate::MAX_NAME) bytes, and is seen in this network namespace.
    pub fn new(name: &str) -> Self {
        let types = [Type::of::<[u8]>(), Type::of::<()>()];
        let choices = Choices {
            depth: 16,
            lossless: false,
            history: 0,
            any_type: false,
            max_depth: 1024,
            max_held: 16,
            never_wait: false,
        };
        Self {
            settings: Settings::new(name, types, ["payload", "header"]),
            choices,
            types: PhantomData,
        }
    }

    /// Has a subscriber take the samples of any type as bytes, as a recorder does.
    pub fn any_type(mut self) -> Self {
        self.choices.any_type = true;
        self
    }
}

impl<T: Payload + ?Sized, H: Value> Topic<T, H> {
    fn retype<U: ?Sized, G>(mut self, index: usize, to: Type) -> Topic<U, G> {
        (self.settings.types[index], self.choices.any_type) = (to, false);
        Topic { settings: self.settings, choices: self.choices, types: PhantomData }
    }

    /// Makes each payload a plain struct.
    pub fn payload<U: Value>(self) -> Topic<U, H> {
        self.retype(0, Type::of::<U>())
    }

    /// Gives each sample a header, which is a plain struct.
    pub fn header<G: Value>(self) -> Topic<T, G> {
        self.retype(1, Type::of::<G>())
    }

    /// Says what the payload is, at run time or under another name than Rust's.
    pub fn payload_type(self, payload: Type) -> Self {
        self.retype(0, payload)
    }

    /// As `payload_type` for the header.
    pub fn header_type(self, header: Type) -> Self {
        self.retype(1, header)
    }

    /// How many samples of each publisher can wait for a subscriber: 16 by default, at least its
    /// [`history`](Self::history), and at most the publisher's [`max_depth`](Self::max_depth).
    pub fn depth(mut self, samples: usize) -> Self {
        self.choices.depth = samples;
        self
    }

    /// Whether publishers wait for a subscriber whose depth is used up. By default they do not, and
    /// its oldest sample is dropped.
    #[doc(alias = "backpressure", alias = "reliable")]
    pub fn lossless(mut self, lossless: bool) -> Self {
        self.choices.lossless = lossless;
        self
    }

    /// How many samples a publisher keeps for subscribers that join later, and how many of those a
    /// subscriber wants. None by default.
    #[doc(alias = "latched", alias = "transient_local")]
    pub fn history(mut self, samples: usize) -> Self {
        self.choices.history = samples;
        self
    }

    /// The greatest depth that a publisher grants: 1,024 by default, and at most 65,536. Its ring
    /// takes 256 bytes for each, rounded up to a power of two.
    pub fn max_depth(mut self, samples: usize) -> Self {
        self.choices.max_depth = samples;
        self
    }

    /// How many long samples a publisher lets each subscriber hold in place: 16 by default, and at
    /// most 63. A subscriber that holds more gets copies.
    pub fn max_held(mut self, samples: usize) -> Self {
        self.choices.max_held = samples;
        self
    }

    /// How many bytes of samples a publisher lets wait, whatever the depth: 128 MiB by default. One
    /// sample always can, and so can the history.
    pub fn max_backlog(mut self, bytes: usize) -> Self {
        self.settings.max_backlog = bytes;
        self
    }

    /// Has a publisher wait for nobody. It drops samples for [`lossless`](Self::lossless)
    /// subscribers as for the others.
    pub fn never_wait(mut self, never_wait: bool) -> Self {
        self.choices.never_wait = never_wait;
        self
    }

    common_settings!();

    /// Joins as a publisher. The subscribers that exist by now get its samples from the first on.
    ///
    /// It fails if another publisher has other types. One that is stopped has a second to say.
    pub fn publisher(&self) -> Result<Publisher<T, H>> {
        let Choices { history, max_depth, max_held, never_wait, .. } = self.choices;
        self.settings.check::<T, H>()?;
        setting("max_depth", max_depth, 1..=Limits::MAX_DEPTH as usize)?;
        setting("max_held", max_held, 1..=MAX_HELD as usize - 1)?;
        setting("history", history, 0..=max_depth)?;
        let limits = Limits {
            depth: max_depth as u32,
            // One more is for the sample that is being copied.
            held: max_held as u32 + 1,
            history: history as u32,
            backlog: self.settings.max_backlog as u64,
        };
        Publisher::new(&self.settings, limits, !never_wait)
    }

    /// Joins as a subscriber, which gets all that is published once this has returned.
    ///
    /// It fails if the topic has publishers and none accepts it, as when the types differ. One
    /// that is stopped has a second to answer, and is otherwise joined when it goes on.
    pub fn subscriber(&self) -> Result<Subscriber<T, H>> {
        let Choices { depth, lossless, history, any_type, .. } = self.choices;
        self.settings.check::<T, H>()?;
        setting("depth", depth, 1..=Limits::MAX_DEPTH as usize)?;
        setting("history", history, 0..=Limits::MAX_DEPTH as usize)?;
        let (depth, history) = (depth.max(history) as u32, history as u32);
        Subscriber::new(self.settings.clone(), Terms { depth, lossless, history, any_type })
    }
}

impl<T: ?Sized, H> Clone for Topic<T, H> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), ..*self }
    }
}
