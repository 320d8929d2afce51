//! Queues the agent's `tracing` events, for a thread of Python's to hand to `logging`.

use std::collections::VecDeque;
use std::fmt::{Debug, Write};
use std::mem;
use std::sync::Mutex;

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
pub(crate) struct Queue(Mutex<VecDeque<Line>>);

/// This library has its own copy of `tracing`, so no other's subscriber is in the way.
pub(crate) fn listen() {
    let _already_listening = tracing::subscriber::set_global_default(Listener);
}

/// The lines that have come since the last call. This also frees the agents that have ended.
#[pyfunction]
pub(crate) fn take_logs() -> Vec<Line> {
    let process = Process::current();
    process.forget_ended();
    mem::take(&mut *lock(&process.logs.0)).into()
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
        let mut queue = lock(&process.logs.0);
        if queue.len() == MAX_QUEUED {
            queue.pop_front();
        }
        queue.push_back((level, text.message + &text.fields));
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
