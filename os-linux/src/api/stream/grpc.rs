//! What tonic asks of a listener and its streams.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::tasks::{AsyncListener, AsyncStream};
use crate::Credentials;

/// The clients, for `serve_with_incoming`. It never ends.
impl futures_core::Stream for AsyncListener {
    type Item = io::Result<AsyncStream>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_accept(cx).map(Some)
    }
}

/// A handler finds its client's credentials in the request's extensions.
impl tonic::transport::server::Connected for AsyncStream {
    type ConnectInfo = Option<Credentials>;

    fn connect_info(&self) -> Self::ConnectInfo {
        self.credentials()
    }
}
