//! Runs arbitrary bytes as a script or as an image. The fuzz targets share this module.
//!
//! Every request is denied, so nothing here accesses the machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use wayfare_engine::meter::{self, MeterHook, Stop};
use wayfare_engine::{AgentFault, Fault, Fuel};
use wayfare_tcl::{Body, Interp, Progress};

/// The magic and the version, and then the checksum.
const UNCHECKED: usize = 9;
pub const HEADER: usize = UNCHECKED + 16;
const HEADROOM: usize = 32 << 20;
const SLICES: usize = 8;

/// Interrupts after a fixed number of meter checks, which unlike a timeout is deterministic.
struct Countdown(AtomicU32);

impl MeterHook for Countdown {
    fn check_usage(&self, _: isize) -> Result<(), Stop> {
        if self.0.fetch_sub(1, Ordering::Relaxed) == 0 { Err(Stop::Interrupted) } else { Ok(()) }
    }
}

pub fn run_bounded<T>(reviews: u32, body: impl FnOnce() -> T) -> Result<T, Stop> {
    meter::watch_with_hook(HEADROOM, Arc::new(Countdown(reviews.into())), body).result
}

/// Runs one slice with `fuel`, and returns whether there is more to run.
pub fn run_slice(interp: &mut Interp, fuel: u32) -> bool {
    match interp.run(&mut Fuel::new(fuel)) {
        Progress::Paused => {}
        Progress::Waiting(_) => interp.reply(&Err(Fault::agent(AgentFault::Denied, "denied"))),
        Progress::Finished(_) | Progress::Exited(_) => return false,
    }
    true
}

/// Parses and runs the script `text`, and checks that an image of its state can be restored.
pub fn exercise_script(text: &[u8]) -> Result<(), Stop> {
    let text = String::from_utf8_lossy(text);
    run_bounded(50, || {
        wayfare_tcl::is_complete(&text);
        let mut interp = Interp::new();
        interp.start(Body::script((&*text).into()));
        if (0..SLICES).all(|_| run_slice(&mut interp, 40)) {
            run_slice(&mut Interp::restore(&interp.capture()).unwrap(), 200);
        }
    })
}

/// Adds a valid header to `body`, then restores, runs and captures the image. Returns whether it
/// was accepted.
pub fn exercise_image(body: &[u8]) -> Result<bool, Stop> {
    let mut image = [&Interp::new().capture()[..HEADER], body].concat();
    blake3::Hasher::new().update(body).finalize_xof().fill(&mut image[UNCHECKED..HEADER]);
    run_bounded(50, || {
        let Ok(mut interp) = Interp::restore(&image) else { return false };
        if (0..SLICES).all(|_| run_slice(&mut interp, 40)) {
            interp.capture();
        }
        true
    })
}
