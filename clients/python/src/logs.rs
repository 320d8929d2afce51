//! Queues the agent's `tracing` events, for a thread of Python's to hand to `logging`.

use std::collections::VecDeque;
use std::fmt::{Debug, Write};
use std::io::{PipeReader, PipeWriter, Read, Write as _};
use std::mem;

use pyo3::prelude::*;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::process::{Process, lock};

/// While a handler is stuck, only this many of the latest events are kept.
const MAX_QUEUED: usize = 1000;

/// A level of `logging`, and a message.
type Line = (u8, String);

#[derive(Default)]
pub(crate) struct Queue {
    lines: VecDeque<Line>,
    /// It holds one byte while there are lines, and else none. So neither end ever blocks.
    pipe: Option<(PipeReader, PipeWriter)>,
}

impl Queue {
    fn push(&mut self, line: Line) {
        if let (true, Some((_, writer))) = (self.lines.is_empty(), &mut self.pipe) {
            let _ = writer.write_all(&[0]);
        }
        if self.lines.len() == MAX_QUEUED {
            self.lines.pop_front();
        }
        self.lines.push_back(line);
    }

    fn take(&mut self) -> Vec<Line> {
        if let (false, Some((reader, _))) = (self.lines.is_empty(), &mut self.pipe) {
            let _ = reader.read_exact(&mut [0]);
        }
        mem::take(&mut self.lines).into()
    }

    #[cfg(unix)]
    fn descriptor(&mut self) -> Option<i32> {
        if self.pipe.is_none() {
            let lines = self.take();
            self.pipe = std::io::pipe().ok();
            lines.into_iter().for_each(|line| self.push(line));
        }
        self.pipe.as_ref().map(|(reader, _)| std::os::fd::AsRawFd::as_raw_fd(reader))
    }

    #[cfg(not(unix))]
    fn descriptor(&mut self) -> Option<i32> {
        None
    }
}

/// This library has its own copy of `tracing`, so no other's subscriber is in the way.
pub(crate) fn listen() {
    let _already_listening = tracing::subscriber::set_global_default(Listener);
}

/// The lines that have come since the last call.
#[pyfunction]
pub(crate) fn take_logs() -> Vec<Line> {
    lock(&Process::current().logs).take()
}

/// A file descriptor that is readable while there are lines to take, if the system gives one.
#[pyfunction]
pub(crate) fn logs_descriptor() -> Option<i32> {
    lock(&Process::current().logs).descriptor()
}

struct Listener;

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("flakelease")
    }

    fn event(&self, event: &Event<'_>) {
        let Some(process) = Process::latest() else { return };
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => 20,
            _ => 10,
        };
        let mut text = Text::default();
        event.record(&mut text);
        lock(&process.logs).push((level, text.message + &text.fields));
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
}

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }
}
