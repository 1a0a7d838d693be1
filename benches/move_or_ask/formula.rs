//! The cost formula of `docs/internals/performance.md`. Its constants are measured on an ideal link alone.

use wayfare_test_support::proxy::LinkProfile;

use crate::trial::{Case, DOCUMENT_BYTES, DOCUMENTS, Strategy, Testbed};

/// Larger code is sent only after the destination reports that it is missing.
const MAX_EAGER_CODE_BYTES: u32 = 16 << 10;
const SAMPLE_EFFORT: u32 = 200_000;

/// The cost of a search strategy, excluding the link.
#[derive(Clone, Copy)]
pub struct Overhead {
    /// The seconds when no document matches.
    pub fixed: f64,
    /// The additional seconds when all documents match.
    pub handling: f64,
    /// The bytes other than documents: the agent or the catalogue.
    pub bytes: f64,
}

pub struct Formula {
    pub overheads: [Overhead; 3],
    seconds_per_effort: f64,
}

impl Formula {
    pub fn calibrate(testbed: &Testbed) -> Self {
        let [none, all] =
            [0, DOCUMENTS].map(|match_count| Case::new(LinkProfile::IDEAL, match_count));
        let overheads = Strategy::ALL.map(|strategy| {
            let [empty, full] = [none, all].map(|case| testbed.measure_search(strategy, case));
            let bytes = empty.bytes - count_document_bytes(strategy, none);
            Overhead { fixed: empty.seconds, handling: full.seconds - empty.seconds, bytes }
        });
        let hard = testbed.measure_search(Strategy::Ask, Case { effort: SAMPLE_EFFORT, ..none });
        let matching_seconds = hard.seconds - overheads[Strategy::Ask as usize].fixed;
        Self { overheads, seconds_per_effort: matching_seconds / f64::from(SAMPLE_EFFORT) }
    }

    pub fn predict(&self, strategy: Strategy, case: Case) -> f64 {
        let Case { link, match_count, code_bytes, effort, slowness } = case;
        let (round_trips, code_bytes, slowness) = match strategy {
            Strategy::Move => {
                (1 + u32::from(code_bytes > MAX_EAGER_CODE_BYTES), code_bytes, slowness)
            }
            Strategy::Ask => (2 * (1 + match_count), 0, 1),
            Strategy::Copy => (2, 0, 1),
        };
        let overhead = self.overheads[strategy as usize];
        let bytes = overhead.bytes + f64::from(code_bytes) + count_document_bytes(strategy, case);
        f64::from(round_trips) * link.round_trip.as_secs_f64()
            + bytes / link.bytes_per_second
            + self.seconds_per_effort * f64::from(effort * slowness)
            + overhead.fixed
            + overhead.handling * f64::from(match_count) / f64::from(DOCUMENTS)
    }
}

fn count_document_bytes(strategy: Strategy, case: Case) -> f64 {
    f64::from(
        DOCUMENT_BYTES * if let Strategy::Copy = strategy { DOCUMENTS } else { case.match_count },
    )
}
