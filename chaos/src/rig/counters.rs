//! An operator of counters, who follows the product's advice.

use anyhow::Result;
use flakelease_common::Rate;
use flakelease_coordinator::CounterChange;
use flakelease_coordinator::api::NewCounter;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::machines::Rig;
use super::operator::{is_accepted, retry};
use crate::counting::{COUNTERS, RATE_PER_DAY};

impl Rig<'_> {
    /// Makes the counters if the cluster does not know them, above all that any cluster granted.
    pub(super) async fn create_counters(&self) -> Result<()> {
        if self.has_counters.get()
            || !(self.settings.has_counters && self.shared.state().has_format_2)
        {
            return Ok(());
        }
        for name in COUNTERS {
            let end = {
                let granted = self.shared.state();
                let values = granted.history.counting.segments.iter().map(|segment| segment.values);
                values.filter(|values| values.name() == name).map(|values| values.end).max()
            };
            self.create_counter(name, end.unwrap_or(1), Rate::daily(RATE_PER_DAY)).await?;
        }
        self.has_counters.set(true);
        self.backups.borrow_mut().retain(|backup| !backup.has_counters);
        Ok(())
    }

    /// A refusal must mean that it is there already.
    async fn create_counter(&self, name: &str, start: u64, rate: Option<Rate>) -> Result<()> {
        let mut counter = NewCounter::new(name);
        (counter.start, counter.max_rate) = (Some(start), rate);
        retry("counter create", async || {
            match is_accepted(self.admin().create_counter(&counter).await)? {
                true => Ok(()),
                false => self.admin().counter(name).await.map(drop),
            }
        })
        .await
    }

    /// Between two rounds: deletes a counter, revives one, or raises a rate.
    pub(super) async fn tend_counters(&self) -> Result<()> {
        self.create_counters().await?;
        if !self.has_counters.get() {
            return Ok(());
        }
        let mut rng = self.shared.new_rng();
        let name = *COUNTERS.choose(&mut rng).expect("there are counters");
        if rng.random_ratio(1, 4) {
            let delete = async || is_accepted(self.admin().delete_counter(name).await);
            return retry("counter delete", delete).await.map(drop);
        }
        self.create_counter(name, 1, None).await?;
        // Seldom, since it leaves no old backups to restore.
        if rng.random_ratio(1, 12) {
            let rate =
                retry("counter show", async || self.admin().counter(name).await).await?.max_rate;
            let (mut change, path) = (CounterChange::default(), self.next_backup_path());
            (change.max_rate, change.backup) =
                (Rate::daily(rate.per_day() + RATE_PER_DAY), Some(path.clone()));
            let raised =
                retry("counter set", async || self.admin().set_counter(name, &change).await)
                    .await?;
            self.backups.borrow_mut().retain(|backup| !backup.has_counters);
            self.keep_backup(path, raised.now);
        }
        Ok(())
    }
}
