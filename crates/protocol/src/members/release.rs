//! Version negotiation between hosts.
//!
//! Each member publishes its version in its signed record. A host closes the link on a frame that
//! it cannot decode, so an enum variant that was appended to the wire format may be sent only to a
//! member whose release has it.

use super::Member;

/// The major and minor version of Wayfare. Patch releases do not change the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

impl Release {
    /// The first release that extends wire format 1.
    pub const V0_2: Self = Self { major: 0, minor: 2 };

    fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.split('.').map(str::parse);
        Some(Self { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
    }
}

impl Member {
    /// Returns whether this member runs `release` or a later one, according to its latest record.
    pub fn supports_release(&self, release: Release) -> bool {
        Release::parse(self.version()).is_some_and(|published| published >= release)
    }
}

#[cfg(test)]
mod tests {
    use super::Release;

    #[test]
    fn versions_compare_numerically() {
        assert!(Release::parse("0.1.0") < Some(Release::V0_2));
        assert_eq!(Release::parse("0.2.7-rc.1"), Some(Release::V0_2));
        assert!(Release::parse("0.10.0") > Some(Release::V0_2));
        assert_eq!(Release::parse("unknown"), None);
    }
}
