//! A client that tasks share.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tokio::io::unix::AsyncFd;
use tokio::sync::{self, oneshot};
use tokio::task::AbortHandle;

use super::owned::register;
use crate::error::{Error, Result, os};
use crate::types::Payload;
use crate::{CallId, Client, Sample};

/// A [`Client`] for any number of tasks. It is cheap to clone, and has a task that takes the replies.
///
/// A call beyond the 256 in flight waits for its turn. Dropping a call's future cancels it.
///
/// ```
/// use std::time::Duration;
/// use transom_topics::{Async, AsyncClient, Service};
///
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// let service = Service::new("shout-in-the-docs");
/// let mut server = Async::new(service.server()?)?;
/// tokio::spawn(async move {
///     while let Ok(request) = server.recv().await {
///         let loud = request.to_vec().to_ascii_uppercase();
///         let _ = request.reply(&loud);
///     }
/// });
/// let client = AsyncClient::new(service.client()?)?;
/// assert_eq!(client.call(b"hello", Duration::from_secs(60)).await?.to_vec(), b"HELLO");
/// # Ok::<(), std::io::Error>(()) })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct AsyncClient<Q: ?Sized = [u8], R: ?Sized = [u8]>(Arc<Handle<Q, R>>);

struct Handle<Q: ?Sized, R: ?Sized> {
    state: Arc<Mutex<State<Q, R>>>,
    /// Held by the one call that waits for room, so that the others follow it in order.
    turn: sync::Mutex<()>,
    task: AbortHandle,
}

impl<Q: ?Sized, R: ?Sized> Drop for Handle<Q, R> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct State<Q: ?Sized, R: ?Sized> {
    client: Client<Q, R>,
    open: FxHashMap<CallId, oneshot::Sender<Result<Sample<R>>>>,
    wants_room: Option<oneshot::Sender<()>>,
    task: Option<Waker>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_lack_of_room(error: &Error) -> bool {
    matches!(error, Error::WouldBlock | Error::Absent(_) | Error::TooManyCalls(_))
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> State<Q, R> {
    /// Has the task look again, for a new deadline or a new wish.
    fn wake_task(&mut self) {
        self.task.take().into_iter().for_each(Waker::wake);
    }

    /// The task. It ends only if the runtime does.
    fn poll(&mut self, file: &AsyncFd<OwnedFd>, cx: &mut Context) -> Poll<()> {
        loop {
            while let Ok((id, outcome)) = self.client.wait_any(Duration::ZERO) {
                let _ = self.open.remove(&id).map(|caller| caller.send(outcome));
            }
            if let Some(caller) = self.wants_room.take().filter(|it| !it.is_closed()) {
                match self.client.ready(Duration::ZERO) {
                    Err(error) if is_lack_of_room(&error) => self.wants_room = Some(caller),
                    _ => _ = caller.send(()),
                }
            }
            if !self.client.arm() {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            self.task = Some(cx.waker().clone());
            match std::task::ready!(file.poll_read_ready(cx)) {
                Ok(mut guard) => guard.clear_ready(),
                Err(_) => return Poll::Ready(()),
            }
        }
    }
}

/// Cancels a call whose future is dropped.
struct Open<'a, Q: Payload + ?Sized, R: Payload + ?Sized>(&'a Mutex<State<Q, R>>, CallId);

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Drop for Open<'_, Q, R> {
    fn drop(&mut self) {
        let mut state = lock(self.0);
        if state.open.remove(&self.1).is_some() {
            state.client.cancel(self.1);
            state.wake_task();
        }
    }
}

type Started<R> = (CallId, oneshot::Receiver<Result<Sample<R>>>);

impl<Q: Payload + ?Sized, R: Payload + ?Sized> AsyncClient<Q, R> {
    /// Starts its task.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O and time enabled.
    pub fn new(client: Client<Q, R>) -> Result<Self> {
        let file = register(&client)?;
        let state = State { client, open: FxHashMap::default(), wants_room: None, task: None };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let task = tokio::spawn(poll_fn(move |cx| lock(&shared).poll(&file, cx))).abort_handle();
        Ok(Self(Arc::new(Handle { state, turn: sync::Mutex::new(()), task })))
    }

    /// See [`Client::call`].
    pub async fn call(&self, request: &Q, timeout: Duration) -> Result<Sample<R>> {
        let first_try = self.0.turn.try_lock().map_err(|_| Error::WouldBlock);
        let (id, reply) = match first_try.and_then(|_turn| self.try_start(request, timeout)) {
            Err(error) if is_lack_of_room(&error) => self.start(request, timeout).await?,
            result => result?,
        };
        let _open = Open(&self.0.state, id);
        reply.await.map_err(|_| os("wait in tokio")(std::io::ErrorKind::Interrupted))?
    }

    fn try_start(&self, request: &Q, timeout: Duration) -> Result<Started<R>> {
        let mut state = lock(&self.0.state);
        let id = state.client.try_start(request, timeout);
        state.wake_task();
        let (id, (sender, receiver)) = (id?, oneshot::channel());
        state.open.insert(id, sender);
        Ok((id, receiver))
    }

    async fn start(&self, request: &Q, timeout: Duration) -> Result<Started<R>> {
        let begun = Instant::now();
        let attempts = async {
            let _turn = self.0.turn.lock().await;
            loop {
                match self.try_start(request, timeout.saturating_sub(begun.elapsed())) {
                    Err(error) if is_lack_of_room(&error) => _ = self.room().await,
                    result => return result,
                }
            }
        };
        match tokio::time::timeout(timeout, attempts).await {
            Ok(result) => result,
            Err(_) => {
                let mut state = lock(&self.0.state);
                let ready = state.client.ready(Duration::ZERO);
                // That may have taken the news for which the task waits.
                state.wake_task();
                Err(ready
                    .err()
                    .filter(|it| matches!(it, Error::Absent(_)))
                    .unwrap_or(Error::TimedOut))
            }
        }
    }

    fn room(&self) -> oneshot::Receiver<()> {
        let ((sender, receiver), mut state) = (oneshot::channel(), lock(&self.0.state));
        state.wants_room = Some(sender);
        state.wake_task();
        receiver
    }
}

impl<Q: ?Sized, R: ?Sized> Clone for AsyncClient<Q, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q: ?Sized, R: ?Sized> std::fmt::Debug for AsyncClient<Q, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AsyncClient").finish_non_exhaustive()
    }
}
