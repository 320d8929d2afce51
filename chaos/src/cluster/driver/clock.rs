//! The settings of a driver's clock, from which follows what it can have shown during a request.

use flakelease_common::WallTime;

use crate::cluster::client::READING_LASTS;
use crate::skew::Skew;

/// At the true time `from` the clock shows `to`, and it runs at `rate` thousandths of true speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Setting {
    pub from: i64,
    pub to: i64,
    pub rate: i64,
}

impl Setting {
    pub(super) const TRUE: Self = Self { from: 0, to: 0, rate: 1000 };

    pub(super) fn read(self, truth: WallTime) -> WallTime {
        let shown = self.to + (truth.unix_ms() as i64 - self.from) * self.rate / 1000;
        WallTime::from_unix_ms(shown.max(0) as u64)
    }
}

impl From<Skew> for Setting {
    fn from(Skew { offset_ms, drift, since }: Skew) -> Self {
        let from = since.unix_ms() as i64;
        Self { from, to: from + offset_ms, rate: 1000 + drift }
    }
}

/// Oldest first, each with the true time at which the driver had confirmed the next.
#[derive(Debug, Default)]
pub(super) struct Settings(Vec<(Setting, Option<WallTime>)>);

impl Settings {
    /// A setting is about to be sent. Until it is confirmed, the driver may use the last one too.
    pub(super) fn begin(&mut self, setting: Setting) {
        self.0.push((setting, None));
    }

    pub(super) fn confirm(&mut self, now: WallTime) {
        if let [.., (_, replaced), _] = self.0.as_mut_slice() {
            *replaced = Some(now);
        }
    }

    /// The lowest and the highest reading that an agent can have used during a request.
    ///
    /// A thread may be held up between reading the setting and reading the time. So each setting
    /// that it can have met counts for the whole request.
    pub(super) fn shown(&self, asked: WallTime, answered: WallTime) -> (WallTime, WallTime) {
        let earliest = asked - READING_LASTS;
        let met = self.0.iter().rev().take_while(|(_, end)| end.is_none_or(|at| at >= earliest));
        // No setting runs backwards, so its extremes are at the ends.
        let ranges = met.map(|(setting, _)| (setting.read(earliest), setting.read(answered)));
        ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(settings: &Settings, asked: u64, answered: u64) -> (u64, u64) {
        let (lowest, highest) = settings.shown(at(asked), at(answered));
        (lowest.unix_ms(), highest.unix_ms())
    }

    fn at(ms: u64) -> WallTime {
        WallTime::from_unix_ms(ms)
    }

    #[test]
    fn a_setting_steps_drifts_and_freezes_as_its_skew_does() {
        for (offset_ms, drift) in [(-700, 0), (40, 500), (0, -250), (3, -1000)] {
            let skew = Skew { offset_ms, drift, since: at(5000) };
            assert_eq!(Setting::from(skew).read(at(7000)), skew.read(at(7000)));
        }
    }

    #[test]
    fn the_old_setting_counts_only_until_the_new_one_is_confirmed() {
        let mut settings = Settings::default();
        settings.begin(Setting::TRUE);
        settings.confirm(at(1001));
        assert_eq!(shown(&settings, 1100, 1105), (1099, 1105));

        settings.begin(Skew::step(-500).into());
        assert_eq!(shown(&settings, 2005, 2008), (1504, 2008));
        settings.confirm(at(2010));
        assert_eq!(shown(&settings, 1990, 2020), (1489, 2020));
        assert_eq!(shown(&settings, 2012, 2020), (1511, 1520));
    }
}
