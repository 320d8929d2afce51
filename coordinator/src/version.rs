//! Format versions.

use std::fmt;

/// How records and peer messages are written, and which rules the table follows. One log gives
/// one table on every release, so a changed rule applies only from its format on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    /// The format of release 0.1.0.
    #[default]
    V1,
    /// Records can gain fields.
    V2,
}

impl Format {
    /// The highest format that this release reads.
    pub(crate) const LATEST: Self = Self::V2;

    pub(crate) const fn number(self) -> u16 {
        self as u16 + 1
    }

    /// The highest of this release's formats that is no higher than `number`.
    pub(crate) const fn up_to(number: u16) -> Self {
        match number {
            0 | 1 => Self::V1,
            2.. => Self::V2,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "format {}", self.number())
    }
}
