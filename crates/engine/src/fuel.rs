/// An agent's compute budget for one time slice. One unit is about one simple command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fuel(i64);

impl Fuel {
    /// A budget that is never exhausted in practice.
    pub const UNLIMITED: Self = Self(i64::MAX);

    /// Creates a budget of `units`.
    pub const fn new(units: u32) -> Self {
        Self(units as i64)
    }

    /// Deducts `units`. The last charge in a slice may make the balance negative.
    #[inline]
    pub fn consume(&mut self, units: u32) {
        self.0 -= i64::from(units);
    }

    /// Returns the remaining units, or 0 if overdrawn.
    pub fn get_remaining(self) -> u64 {
        self.0.max(0).cast_unsigned()
    }

    /// Returns whether the budget is exhausted.
    #[inline]
    pub fn is_spent(self) -> bool {
        self.0 <= 0
    }
}
