//! The lower bound for a durable jump: a synced commit on each side, and a network round trip.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use rusqlite::Connection;
use tempfile::TempDir;
use wayfare_test_support::bench::measure_seconds;

/// About the size of a small agent.
const PAYLOAD_BYTES: usize = 1000;

pub struct Baseline {
    db: Connection,
    link: TcpStream,
    _directory: TempDir,
}

impl Baseline {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let db = Connection::open(directory.path().join("baseline.db")).unwrap();
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             CREATE TABLE one (serial INTEGER, bytes BLOB)",
        )
        .unwrap();
        db.execute("INSERT INTO one VALUES (0, ?1)", [[0; PAYLOAD_BYTES]]).unwrap();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let link = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let echo = listener.accept().unwrap().0;
        [&link, &echo].iter().for_each(|end| end.set_nodelay(true).unwrap());
        std::thread::spawn(move || -> io::Result<()> {
            let mut bytes = [0; PAYLOAD_BYTES];
            loop {
                (&echo).read_exact(&mut bytes)?;
                (&echo).write_all(&bytes)?;
            }
        });
        let baseline = Self { db, link, _directory: directory };
        // Commits are slower until the log has reached its full length.
        baseline.measure_commit_micros(1500);
        baseline
    }

    pub fn measure_commit_micros(&self, count: u32) -> f64 {
        let mut change = self.db.prepare("UPDATE one SET serial = serial + 1").unwrap();
        measure_mean_micros(count, || assert_eq!(change.execute([]).unwrap(), 1))
    }

    pub fn measure_round_trip_micros(&self, count: u32) -> f64 {
        let (mut link, mut bytes) = (&self.link, [0; PAYLOAD_BYTES]);
        measure_mean_micros(count, || {
            link.write_all(&bytes).and(link.read_exact(&mut bytes)).unwrap()
        })
    }
}

fn measure_mean_micros(count: u32, mut step: impl FnMut()) -> f64 {
    measure_seconds(|| (0..count).for_each(|_| step())) * 1e6 / f64::from(count)
}
