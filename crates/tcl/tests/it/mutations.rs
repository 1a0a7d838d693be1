//! Seeded mutations of scripts and images. Neither may hang the interpreter or abort its process.

use wayfare_engine::LoadError;
use wayfare_engine::meter::Stop;
use wayfare_tcl::{Body, Interp};
use wayfare_test_support::SeededRng;

use crate::exercise::{self, HEADER};

/// Between them they have every kind of frame, scope and command that an image holds.
const SCRIPTS: [&str; 7] = [
    r#"proc f {a {b 2} args} {upvar 1 x y; foreach {i j} $args {lappend y "$a\t[incr b]$i"}; set y}
       while {[incr n] < 4} {if {$n % 2 ? 1 : [f 1]} {f 1 2 {*}{3 4 5}} else {set a($n) ${n}\u0041}}"#,
    "namespace eval a::b {variable v 1; namespace export p; proc p {} {namespace delete ::a; uplevel 1 {set z 1}}}
     namespace eval c {namespace path ::a::b; namespace import ::a::b::p; namespace ensemble create; p}",
    "oo::class create A {variable v; constructor {} {set v 1}; method m x {incr v $x}; destructor {set ::d 1}}
     oo::class create B {superclass A; filter f; method f args {next {*}$args}; method m x {next [my n]}; method n {} {return 2}}
     set o [B new]; $o m 1; oo::copy $o; $o destroy",
    "proc inner {} {yield 1; yieldto list 2}; proc outer {} {yield [coroutine i inner]; i; yield; i}
     coroutine o outer; o; coroutine p inner; rename p {}; o",
    "trace add variable t {read write} {apply {args {set ::s 1}}}; proc p {} {set ::t 1; return $::t}
     trace add execution p {enter leavestep} list
     try {p; error x} on error {m o} {dict for {k v} $o {append r $k}} finally {lsort -command {string compare} {b c a}}",
    "interp create c; interp alias c up {} apply {x {expr {$x << 70}}}; c limit commands -value 100
     c eval {proc q {} {up 3}; catch {q; q}; switch -regexp ab {a(.) {subst {[q] b}}}}; interp delete c",
    "proc h {op c args} {if {$op eq {initialize}} {list initialize finalize watch read} elseif {$op eq {read}} {return a\\n}}
     set c [chan create read h]; gets $c; after idle {set v [binary format a2 b]}; update idletasks; close $c",
];

/// Returns the image of each script at each of its steps.
fn capture_step_images() -> Vec<Vec<u8>> {
    let mut images = Vec::new();
    for script in SCRIPTS {
        let mut interp = Interp::new();
        interp.start(Body::script(script.into()));
        while exercise::run_slice(&mut interp, 2) {
            images.push(interp.capture());
        }
    }
    images
}

fn mutate_script(rng: &mut SeededRng, text: &mut Vec<u8>) {
    const SPECIAL_BYTES: &[u8] = b"{}[]\"$\\();#*: \n\0\xff09-";
    let (index, other) = (rng.next_below(text.len()), rng.next_below(text.len()));
    match rng.next_below(4) {
        0 => drop(text.remove(index)),
        1 => text.insert(index, SPECIAL_BYTES[rng.next_below(SPECIAL_BYTES.len())]),
        2 => text.swap(index, other),
        _ => drop(
            text.splice(index..index, text[other..].iter().take(20).copied().collect::<Vec<_>>()),
        ),
    }
}

/// Mutates `body`, mostly in small integers, which leaves the image decodable but inconsistent.
fn mutate_image(rng: &mut SeededRng, body: &mut Vec<u8>) {
    let index = rng.next_below(body.len());
    let number = index + body[index..].iter().position(|&byte| byte < 0x20).unwrap_or(0);
    match rng.next_below(8) {
        0 => body[index] ^= 1 << rng.next_below(8),
        1 => drop(body.splice(index..=index, [0xdd, 0xff, 0xff, 0xff, 0xff])),
        2 => drop(body.splice(number..=number, [0xce, 0xff, 0xff, 0xff, 0xff])),
        _ => body[number] = rng.next_below(8) as u8,
    }
}

#[test]
fn mutated_scripts_end_with_a_result_or_an_error() {
    for seed in 0..1500 {
        let rng = &mut SeededRng::new(seed);
        let mut text = SCRIPTS[seed as usize % SCRIPTS.len()].as_bytes().to_vec();
        (0..=rng.next_below(4)).for_each(|_| mutate_script(rng, &mut text));
        let outcome = exercise::exercise_script(&text);
        assert!(!matches!(outcome, Err(Stop::Panicked(_))), "{}", text.escape_ascii());
    }
}

#[test]
fn mutated_images_with_valid_checksums_are_refused_or_run() {
    let images = capture_step_images();
    let (mut accepted, mut panics) = (0, Vec::new());
    for seed in 0..4000 {
        let rng = &mut SeededRng::new(seed);
        let mut body = images[seed as usize % images.len()][HEADER..].to_vec();
        (0..=rng.next_below(2)).for_each(|_| mutate_image(rng, &mut body));
        match exercise::exercise_image(&body) {
            Ok(is_accepted) => accepted += usize::from(is_accepted),
            Err(Stop::Panicked(reason)) => panics.push((seed, reason)),
            Err(_) => {}
        }
    }
    assert_eq!(panics, []);
    assert!(accepted > 250, "only {accepted} got as far as running");
}

#[test]
fn a_truncated_padded_corrupt_or_newer_image_is_rejected_and_an_intact_one_runs() {
    let image = capture_step_images().swap_remove(20);
    let get_load_error = |image: &[u8]| Interp::restore(image).err().expect("it is refused");
    for index in 0..image.len() {
        assert!(matches!(get_load_error(&image[..index]), LoadError::Damaged(_)));
        let mut flipped = image.clone();
        flipped[index] ^= 4;
        get_load_error(&flipped);
    }
    assert_eq!(exercise::exercise_image(&[&image[HEADER..], &[0]].concat()), Ok(false));
    assert_eq!(exercise::exercise_image(&[&image[HEADER..], &[0xc1]].concat()), Ok(false));
    let newer = [&image[..5], &[9], &image[6..]].concat();
    assert_eq!(get_load_error(&newer), LoadError::Version { found: 9, supported: 1 });
    assert_eq!(exercise::exercise_image(&image[HEADER..]), Ok(true));
}

/// `scripts/fuzz` starts from these.
#[test]
#[ignore = "writes the fuzzers' first inputs"]
fn write_fuzz_seeds() {
    let bodies = capture_step_images().into_iter().map(|image| image[HEADER..].to_vec()).collect();
    for (target, seeds) in [("image", bodies), ("script", SCRIPTS.map(Vec::from).to_vec())] {
        let directory = format!("{}/../../fuzz/corpus/{target}", env!("CARGO_MANIFEST_DIR"));
        std::fs::create_dir_all(&directory).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(format!("{directory}/seed-{number}"), seed).unwrap();
        }
    }
}
