//! Reproducible pseudorandom numbers.

/// A 64-bit linear congruential generator. A seed gives the same sequence on every platform.
pub struct SeededRng {
    state: u64,
}

impl SeededRng {
    /// Creates a generator whose initial state is `seed`.
    pub fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// Advances the state and returns it. The low bits have short periods, so use the high bits.
    pub fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.state
    }

    /// Returns a number in `0..bound`. `bound` must be in `1..=2^31`.
    pub fn next_below(&mut self, bound: usize) -> usize {
        (self.next_u64() >> 33) as usize % bound
    }
}
