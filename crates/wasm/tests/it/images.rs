//! Image format, size and corruption.

use std::path::Path;

use wayfare_engine::meter::{self, Interrupt, Stop};
use wayfare_engine::{Ending, Engine, Fuel, LoadError, Reply, Request, Step};
use wayfare_test_support::SeededRng;

use crate::host::{
    CaptureMode, ENGINE, Host, build_packed_module, build_reply, launch_agent, run_until_jump,
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/agent-1.bin");
const HEADER: usize = 12;

/// Returns the module built from `sample.c`, and its image at maximum recursion depth.
fn capture_at_jump(table: u8, pages: u32) -> (Vec<u8>, Vec<u8>) {
    let settings = [format!("-DTABLE={table}"), format!("-DPAGES={pages}")];
    let module = build_packed_module("sample.c", &["-nostdlib", &settings[0], &settings[1]]);
    let mut agent = launch_agent(&module, &[]);
    run_until_jump(&mut *agent);
    (module, agent.capture())
}

fn resume_image(image: &[u8]) -> Ending {
    Host::new().run_agent(ENGINE.restore(image).unwrap(), CaptureMode::None)
}

/// `WAYFARE_WRITE_SAMPLES=1` regenerates the sample. Use it only for an unreleased format version.
#[test]
fn the_sample_image_still_resumes() {
    if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() {
        std::fs::write(SAMPLE, capture_at_jump(0, 1).1).unwrap();
    }
    assert_eq!(
        resume_image(&std::fs::read(Path::new(SAMPLE)).unwrap()),
        Ending::Returned("travels".into())
    );
}

#[test]
fn an_image_is_its_unchanged_module_and_next_to_nothing_for_untouched_memory() {
    let (module, image) = capture_at_jump(7, 200);
    assert!(module.len() > 300_000 && image.len() < module.len() + 3000, "{}", image.len());
    assert!((0..100).any(|offset| image[offset..].starts_with(&module)));
    assert_eq!(resume_image(&image), Ending::Returned("travels".into()));
}

#[test]
fn corrupt_images_are_rejected() {
    let image = std::fs::read(SAMPLE).unwrap();
    let restore = |image: &[u8]| ENGINE.restore(image).err();
    for offset in (0..image.len()).step_by(7) {
        let mut flipped = image.clone();
        flipped[offset] ^= 0x10;
        assert!(restore(&flipped).is_some() && restore(&image[..offset]).is_some(), "at {offset}");
    }
    assert!(matches!(restore(&[&image[..], &[0]].concat()), Some(LoadError::Damaged(_))));
    let newer = [&image[..4], &[2], &image[5..]].concat();
    assert_eq!(restore(&newer), Some(LoadError::Version { found: 2, supported: 1 }));
}

#[test]
fn corruption_with_a_valid_checksum_is_rejected_or_terminates_only_the_agent() {
    let image = std::fs::read(SAMPLE).unwrap();
    let (mut rng, mut restored) = (SeededRng::new(0x2545_f491_4f6c_dd1d), 0);
    for round in 0..600 {
        let random_bits = rng.next_u64();
        let mut mutant = image.clone();
        mutant[HEADER + (random_bits >> 33) as usize % (image.len() - HEADER)] =
            (random_bits >> 24) as u8;
        let checksum = crc32fast::hash(&mutant[HEADER..]);
        mutant[HEADER - 4..HEADER].copy_from_slice(&checksum.to_le_bytes());
        let watched = meter::watch(4 << 20, &Interrupt::default(), || {
            let Ok(mut agent) = ENGINE.restore(&mutant) else { return };
            restored += 1;
            for _ in 0..3 {
                if let Step::Request(Request::Agent(request)) = agent.run(&mut Fuel::new(100)) {
                    let reply = build_reply(request.clone());
                    agent.reply(&Ok(Reply::Agent(reply)));
                }
            }
            agent.inspect();
        });
        assert!(matches!(watched.result, Ok(()) | Err(Stop::Memory)), "{round}: {watched:?}");
    }
    assert!(restored > 100, "{restored}");
}
