//! What a data folder must hold after a power cut.

use std::collections::BTreeMap;

use crate::records::{Applied, Entry, Head, Identity};

/// All that a data folder holds.
#[derive(Clone, Default, PartialEq)]
pub(super) struct State {
    /// `None` until the folder has been opened once.
    pub(super) identity: Option<Identity>,
    pub(super) head: Head,
    pub(super) entries: BTreeMap<u64, Entry>,
    pub(super) snapshot: Applied,
}

#[derive(Clone, Default)]
pub(super) struct Promise {
    pub(super) acknowledged: State,
    /// What the folder will hold once the change under way is done.
    pub(super) next: State,
}

impl Promise {
    pub(super) fn is_settled(&self) -> bool {
        self.acknowledged == self.next
    }

    /// `found` must have all that was acknowledged, and besides that only parts of the change.
    pub(super) fn check(&self, found: &State) -> Result<(), String> {
        let (old, new) = (&self.acknowledged, &self.next);
        if old.identity.is_some() && ![&old.identity, &new.identity].contains(&&found.identity) {
            return Err(format!("the identity is {:?}, not {:?}", found.identity, old.identity));
        }
        if ![old.head, new.head].contains(&found.head) {
            return Err(format!("the head is {:?}, not {:?}", found.head, old.head));
        }
        if ![&old.snapshot, &new.snapshot].contains(&&found.snapshot) {
            return Err(format!("the snapshot at {:?} is the wrong one", found.snapshot.last));
        }
        let is_purged =
            |state: &State, index| state.head.purged.is_some_and(|id| index <= id.index);
        for (index, entry) in &old.entries {
            let is_truncated = !new.entries.contains_key(index) && !is_purged(new, *index);
            if !is_truncated && !is_purged(found, *index) && !found.holds(entry) {
                return Err(format!("the acknowledged entry {:?} is lost", entry.id));
            }
        }
        match found.entries.values().find(|entry| !old.holds(entry) && !new.holds(entry)) {
            Some(entry) => Err(format!("the entry {:?} should not be there", entry.id)),
            None => Ok(()),
        }
    }
}

impl State {
    fn holds(&self, entry: &Entry) -> bool {
        self.entries.get(&entry.id.index) == Some(entry)
    }
}
