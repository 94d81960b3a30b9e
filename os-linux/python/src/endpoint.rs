//! Endpoints, their peers and their messages.

use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use transom_linux::{
    self as linux, End, Error, LinkError, OpId, PeerId, SetupError, Spans, To, View, WindowError,
};

use crate::buffer::{Buffer, Input};
use crate::error::{raise, seconds};
use crate::mailbox::{Mailbox, Wanted};
use crate::pending::Pending;
use crate::settings::{self, Credentials, text};
use crate::shared::{SLICE, Shared, Watch};

/// The other side of a link, for one session.
#[pyclass(frozen, eq, hash, from_py_object, module = "transom")]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Peer {
    id: PeerId,
    /// Its endpoint's serial number.
    owner: u64,
}

#[pymethods]
impl Peer {
    fn __repr__(&self) -> String {
        format!("<transom.Peer {}.{}>", self.id.index(), self.id.to_bits() >> 32)
    }
}

/// A peer's arrival or departure.
#[pyclass(frozen, get_all, module = "transom")]
pub struct Event {
    /// "joined", "closed", "died", "refused", "disconnected", "evicted" or "failed".
    kind: &'static str,
    peer: Peer,
}

#[pymethods]
impl Event {
    fn __repr__(&self) -> String {
        format!("<transom.Event {} {}>", self.kind, self.peer.__repr__())
    }
}

/// A message that has been received.
#[pyclass(frozen, get_all, extends = Buffer, module = "transom")]
pub struct Message {
    /// Its sender.
    peer: Peer,
    /// `None` if it has none.
    tag: Option<u64>,
    /// Whether it lies in the sender's memory.
    is_in_place: bool,
}

/// Releases a view.
struct Viewing(Arc<Shared<Mailbox>>, View);

impl Drop for Viewing {
    fn drop(&mut self) {
        let _ = self.0.call(|it| Ok(it.endpoint.release(self.1)));
    }
}

/// A send from a Python object's memory, which ends before that is let go.
struct Sending {
    shared: Arc<Shared<Mailbox>>,
    peer: PeerId,
    op: Option<OpId>,
    data: Option<Input>,
}

impl Sending {
    fn attempt(&mut self, mailbox: &mut Mailbox) -> PyResult<Option<bool>> {
        mailbox.progress();
        let Some(result) = self.op.and_then(|op| mailbox.completion(op)) else { return Ok(None) };
        self.op = None;
        result.map(|_| Some(true)).map_err(|error| mailbox.raise(self.peer, error))
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let Some(op) = self.op else { return };
        let aborted = self.shared.call(|mailbox| {
            mailbox.endpoint.abort(op);
            mailbox.progress();
            Ok(mailbox.completion(op))
        });
        if aborted.is_err() {
            self.shared.keep(self.data.take());
        }
    }
}

/// One attempt at a connect. `begun` is the link that waits for its answer.
fn dial(
    mailbox: &mut Mailbox,
    address: &str,
    begun: &mut Option<PeerId>,
    late: bool,
) -> Result<Option<PeerId>, SetupError> {
    use SetupError::{Absent, Busy, Window};
    mailbox.progress();
    let peer = match begun.map_or_else(|| mailbox.endpoint.start_connect(address), Ok) {
        Err(Absent(_) | Busy(_) | Window(WindowError::NoAnswer(_))) if !late => return Ok(None),
        result => *begun.insert(result?),
    };
    mailbox.progress();
    match mailbox.session(peer) {
        // Only a blocking connect tells why, and this peer has just shown that it answers.
        Some(Some(end @ (End::Refused | End::Failed(_))))
            if end != End::Failed(LinkError::Reset) =>
        {
            mailbox.endpoint.within(SLICE).connect(address).map(Some)
        }
        Some(_) => Ok(Some(peer)),
        None if late => {
            mailbox.endpoint.disconnect(peer);
            Err(Busy(address.into()))
        }
        None => Ok(None),
    }
}

/// Sends to and receives from any number of peers. With an address, others can connect to it.
#[pyclass(frozen, module = "transom")]
pub struct Endpoint {
    shared: Arc<Shared<Mailbox>>,
    serial: u64,
}

impl Endpoint {
    fn peer(&self, id: PeerId) -> Peer {
        Peer { id, owner: self.serial }
    }

    fn own(&self, peer: Peer) -> PyResult<PeerId> {
        let foreign = || PyValueError::new_err("the peer is another endpoint's");
        (peer.owner == self.serial).then_some(peer.id).ok_or_else(foreign)
    }

    /// Sends a short message at once, or else begins to send it.
    fn start(
        &self,
        peer: Peer,
        data: &Bound<'_, PyAny>,
        tag: Option<u64>,
    ) -> PyResult<Option<Sending>> {
        let (peer, data) = (self.own(peer)?, Input::new(data)?);
        let to = tag.map_or(To::new(peer), |tag| peer.tag(tag));
        let op = self.shared.call(|mailbox| {
            let op = match mailbox.endpoint.try_send(to, data.bytes()) {
                // From a segment, it would else wait for its receive only because the link is full now.
                Err(Error::WouldBlock) => mailbox
                    .endpoint
                    .post_send(to, data.bytes().to_vec())
                    .map(Some)
                    .map_err(|it| it.error),
                Err(Error::TooLarge { .. }) => {
                    // SAFETY: `Sending` keeps the bytes until the operation has completed.
                    let bytes = unsafe { Spans::one(NonNull::from(data.bytes()).as_ptr()) };
                    mailbox.endpoint.post_send_raw(to, bytes).map(Some)
                }
                result => result.map(|()| None),
            };
            op.map_err(|error| mailbox.raise(peer, error))
        })?;
        Ok(op.map(|_| Sending { shared: self.shared.clone(), peer, op, data: Some(data) }))
    }

    fn view(&self, view: View) -> PyResult<Buffer> {
        let hold = Arc::new(Viewing(self.shared.clone(), view));
        self.shared.call(|Mailbox { endpoint, .. }| match endpoint.view_mapped(view) {
            // SAFETY: that is what the mapping is for.
            Ok((bytes, mapping)) => Ok(unsafe { Buffer::new(bytes, false, mapping, hold.clone()) }),
            // Device memory takes only aligned words, which no array would keep to.
            Err(Error::Unsupported) => {
                let bytes = endpoint.view(view).map_err(raise)?;
                let mut copy = vec![0; bytes.len()];
                let _ = bytes.copy_to(0, &mut copy);
                Ok(Buffer::copied(copy))
            }
            Err(error) => Err(raise(error)),
        })
    }
}

#[pymethods]
impl Endpoint {
    #[new]
    #[pyo3(signature = (address=None, *, max_message=1 << 30, **settings))]
    fn new(
        address: Option<PathBuf>,
        max_message: usize,
        settings: Option<&Bound<'_, pyo3::types::PyDict>>,
    ) -> PyResult<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let (config, spin) = settings::endpoint(settings)?;
        let endpoint = match address {
            Some(address) => config.bind(&text(address)?),
            None => config.open(),
        };
        let shared = Shared::new(Mailbox::new(endpoint.map_err(raise)?, max_message), spin)?;
        Ok(Self { shared, serial: SERIAL.fetch_add(1, Relaxed) })
    }

    /// Waits until something listens at this address and has accepted.
    #[pyo3(signature = (address, timeout=10.0))]
    fn connect(
        &self,
        py: Python<'_>,
        address: PathBuf,
        timeout: Option<f64>,
    ) -> PyResult<Py<PyAny>> {
        self._start_connect(address, timeout)?.block(py)
    }

    fn _start_connect(&self, address: PathBuf, timeout: Option<f64>) -> PyResult<Pending> {
        let (address, timeout) = (text(address)?, seconds("timeout", timeout)?);
        let (shared, owner, start, mut begun) =
            (self.shared.clone(), self.serial, Instant::now(), None);
        Ok(Pending::new(move |py| {
            let late = start.elapsed() >= timeout;
            let dial = |it: &mut Mailbox| dial(it, &address, &mut begun, late).map_err(raise);
            Ok(py.detach(|| shared.call(dial))?.map(|id| Peer { id, owner }))
        }))
    }

    /// This endpoint as a peer of itself.
    fn loopback(&self) -> PyResult<Peer> {
        self.shared.call(|it| it.endpoint.loopback().map_err(raise)).map(|id| self.peer(id))
    }

    /// Sends any buffer. Above the eager limit, it returns once that has been received.
    #[pyo3(signature = (peer, data, *, tag=None, timeout=None))]
    fn send(
        &self,
        peer: Peer,
        data: &Bound<'_, PyAny>,
        tag: Option<u64>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        seconds("timeout", timeout)?;
        let Some(mut sending) = self.start(peer, data, tag)? else { return Ok(()) };
        self.shared.wait(data.py(), timeout, |it| sending.attempt(it)).map(drop)
    }

    fn _start_send(
        &self,
        peer: Peer,
        data: &Bound<'_, PyAny>,
        tag: Option<u64>,
    ) -> PyResult<Option<Pending>> {
        let shared = self.shared.clone();
        let poll =
            |mut sending: Sending| Pending::new(move |_| shared.call(|it| sending.attempt(it)));
        Ok(self.start(peer, data, tag)?.map(poll))
    }

    /// Waits for a message: an untagged one, or one with `tag` in all bits but those of `ignore`.
    /// With `view`, one that lies in a segment or a loan is not copied.
    #[pyo3(signature = (peer=None, *, tag=None, ignore=0, view=false, timeout=None))]
    fn recv(
        &self,
        py: Python<'_>,
        peer: Option<Peer>,
        tag: Option<u64>,
        ignore: u64,
        view: bool,
        timeout: Option<f64>,
    ) -> PyResult<Py<Message>> {
        let tag = (tag.is_some() || ignore != 0).then_some((tag.unwrap_or(0), ignore));
        let wanted = Wanted { peer: peer.map(|peer| self.own(peer)).transpose()?, tag, view };
        let (linux::Message { peer, tag: found, view, .. }, bytes) =
            self.shared.wait(py, timeout, |it| it.receive(wanted))?;
        let buffer = view.map_or_else(|| Ok(Buffer::copied(bytes)), |view| self.view(view))?;
        let (peer, tag) = (self.peer(peer), tag.map(|_| found));
        Py::new(py, buffer.with(Message { peer, tag, is_in_place: view.is_some() }))
    }

    /// Waits for a peer to come or go.
    #[pyo3(signature = (timeout=None))]
    fn next_event(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Event> {
        let (peer, end) = self.shared.wait(py, timeout, |mailbox| {
            mailbox.progress();
            Ok(mailbox.events.pop_front())
        })?;
        let kind = match end {
            None => "joined",
            Some(End::Closed) => "closed",
            Some(End::Died) => "died",
            Some(End::Refused) => "refused",
            Some(End::Disconnected) => "disconnected",
            Some(End::Evicted) => "evicted",
            Some(_) => "failed",
        };
        Ok(Event { kind, peer: self.peer(peer) })
    }

    /// The peers whose sessions go on.
    fn peers(&self) -> PyResult<Vec<Peer>> {
        self.shared.call(|mailbox| {
            mailbox.progress();
            Ok(mailbox.endpoint.peers().map(|id| self.peer(id)).collect())
        })
    }

    /// Who a peer is, as the kernel says, if it is a process on this host.
    fn credentials(&self, peer: Peer) -> PyResult<Option<Credentials>> {
        let peer = self.own(peer)?;
        self.shared.call(|it| Ok(it.endpoint.credentials(peer).map(Into::into)))
    }

    /// Ends the link to a peer. Sends that have returned are still delivered.
    fn disconnect(&self, peer: Peer) -> PyResult<()> {
        let peer = self.own(peer)?;
        self.shared.call(|mailbox| {
            mailbox.endpoint.disconnect(peer);
            Ok(())
        })
    }

    /// Ends every link, and with `ValueError` every wait of other threads.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.shared.close(py, |mut it| it.endpoint.close().map_err(raise))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, _error: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_error.py())
    }

    fn _watch(&self) -> PyResult<Watch> {
        self.shared.watch()
    }
}
