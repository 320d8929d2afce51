//! What each connection is doing, and since when.
//!
//! A connection notes each change in one atomic word, and the accept loop reads these words to
//! enforce timeouts and to make room. So a request arms no timer and takes no lock.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Waiting for the client to finish its handshake or its headers.
    Head,
    /// Waiting for the client to finish its body.
    Body,
    /// A handler is at work.
    Busy,
    /// The last request has its answer.
    Idle,
}

pub(super) struct Activity {
    opened: Instant,
    /// Microseconds from `opened` to the start of the phase, above two bits for the phase.
    word: AtomicU64,
    /// Tells the connection to close.
    pub(super) close: Notify,
}

impl Activity {
    pub(super) fn new() -> Arc<Self> {
        let word = AtomicU64::new(Phase::Head as u64);
        Arc::new(Self { opened: Instant::now(), word, close: Notify::new() })
    }

    pub(super) fn enter(&self, phase: Phase) {
        let micros = self.opened.elapsed().as_micros() as u64;
        self.word.store(micros << 2 | phase as u64, Relaxed);
    }

    pub(super) fn phase(&self) -> Phase {
        [Phase::Head, Phase::Body, Phase::Busy, Phase::Idle][self.word.load(Relaxed) as usize & 3]
    }

    /// A connection is not idle while a long answer makes its way over a slow link.
    fn note_write(&self, written: usize, offered: usize) {
        if written < offered && self.phase() == Phase::Idle {
            self.enter(Phase::Idle);
        }
    }

    pub(super) fn since(&self) -> Instant {
        self.opened + Duration::from_micros(self.word.load(Relaxed) >> 2)
    }
}

/// A stream or a request body that reports its progress.
pub(super) struct Tracked<T>(pub(super) T, pub(super) Arc<Activity>);

impl Body for Tracked<Incoming> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(cx));
        if (frame.is_none() || self.0.is_end_stream()) && self.1.phase() == Phase::Body {
            self.1.enter(Phase::Busy);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Tracked<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.0).poll_read(cx, buf));
        if self.1.phase() == Phase::Idle {
            self.1.enter(Phase::Head);
        }
        Poll::Ready(result)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Tracked<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.0).poll_write(cx, buf))?;
        self.1.note_write(written, buf.len());
        Poll::Ready(Ok(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.0).poll_write_vectored(cx, bufs))?;
        self.1.note_write(written, bufs.iter().map(|buf| buf.len()).sum());
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
