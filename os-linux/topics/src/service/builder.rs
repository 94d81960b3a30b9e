//! A service's name, types and settings.

use std::marker::PhantomData;

use super::client::Client;
use super::server::Server;
use crate::error::Result;
use crate::link::{Settings, common_settings};
use crate::types::{Payload, Type, Value};

/// A service's name and types, and the settings for joining it. `Q` is the request, and `R` the reply.
///
/// ```
/// use std::time::Duration;
/// use transom_topics::Service;
///
/// let service = Service::new("square-in-the-docs").request::<u32>().reply::<u64>();
/// let mut server = service.server()?;
/// std::thread::spawn(move || {
///     while let Ok(request) = server.recv() {
///         let square = u64::from(request.get()).pow(2);
///         let _ = request.reply(&square);
///     }
/// });
///
/// let reply = service.client()?.call(&12, Duration::from_secs(60))?;
/// assert_eq!(reply.get(), 144);
/// # Ok::<(), transom_topics::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
#[doc(alias = "rpc", alias = "request-response")]
pub struct Service<Q: ?Sized = [u8], R: ?Sized = [u8]> {
    settings: Settings,
    types: PhantomData<fn(&Q, &R)>,
}

impl Service {
    /// A service whose requests and replies are bytes of any length. The name has up to
    /// [`MAX_NAME`](crate::MAX_NAME) bytes, and is seen in this network namespace.
    pub fn new(name: &str) -> Self {
        let types = [Type::of::<[u8]>(), Type::of::<[u8]>()];
        Self { settings: Settings::new(name, types, ["request", "reply"]), types: PhantomData }
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Service<Q, R> {
    fn retype<A: ?Sized, B: ?Sized>(mut self, index: usize, to: Type) -> Service<A, B> {
        self.settings.types[index] = to;
        Service { settings: self.settings, types: PhantomData }
    }

    /// Makes each request a plain struct.
    pub fn request<T: Value>(self) -> Service<T, R> {
        self.retype(0, Type::of::<T>())
    }

    /// Makes each reply a plain struct.
    pub fn reply<T: Value>(self) -> Service<Q, T> {
        self.retype(1, Type::of::<T>())
    }

    /// Says what a request is, at run time or under another name than Rust's.
    pub fn request_type(self, request: Type) -> Self {
        self.retype(0, request)
    }

    /// As `request_type` for a reply.
    pub fn reply_type(self, reply: Type) -> Self {
        self.retype(1, reply)
    }

    /// How many bytes of requests a client lets wait, and how many of replies a server lets wait
    /// for one client before it takes no more of its requests: 128 MiB by default.
    pub fn max_backlog(mut self, bytes: usize) -> Self {
        self.settings.max_backlog = bytes;
        self
    }

    common_settings!();

    /// Becomes the service's server, unless it has a live one.
    pub fn server(&self) -> Result<Server<Q, R>> {
        self.settings.check::<Q, R>()?;
        Server::new(self.settings.clone())
    }

    /// A client, which connects with its first call.
    pub fn client(&self) -> Result<Client<Q, R>> {
        self.settings.check::<Q, R>()?;
        Client::new(self.settings.clone())
    }
}

impl<Q: ?Sized, R: ?Sized> Clone for Service<Q, R> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), types: PhantomData }
    }
}
