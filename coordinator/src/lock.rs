//! Locking that ignores poison: each value under a mutex here changes in one step, so a panic
//! elsewhere cannot leave one half changed.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
