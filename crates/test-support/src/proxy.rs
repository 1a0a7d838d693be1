//! Two hosts connected through a proxy that delays and counts their traffic.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Host, create_dial_out_member};

/// The latency and bandwidth of a link, in each direction.
#[derive(Clone, Copy)]
pub struct LinkProfile {
    /// The round-trip time.
    pub round_trip: Duration,
    /// The bandwidth.
    pub bytes_per_second: f64,
}

impl LinkProfile {
    /// No latency and unlimited bandwidth.
    pub const IDEAL: Self = Self { round_trip: Duration::ZERO, bytes_per_second: f64::INFINITY };
}

/// `near` only dials out and `far` advertises the proxy's address, so all traffic passes through
/// the proxy.
pub struct ProxiedHosts {
    /// The host that connects through the proxy.
    pub near: Host,
    /// The host that listens behind the proxy.
    pub far: Host,
    proxy: Arc<Proxy>,
}

struct Proxy {
    profile: Mutex<LinkProfile>,
    /// The bytes forwarded toward `far`, and toward `near`.
    byte_counts: [AtomicU64; 2],
}

impl ProxiedHosts {
    /// Starts both hosts. The link has no delay until [`ProxiedHosts::set_link_profile`].
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let mut far = Host::init("far", &["--advertise", &address]);
        far.start();
        let port = std::fs::read_to_string(far.home.join("port")).unwrap().parse().unwrap();
        let proxy =
            Arc::new(Proxy { profile: LinkProfile::IDEAL.into(), byte_counts: Default::default() });
        let serving = proxy.clone();
        thread::spawn(move || serving.accept_connections(&listener, port));
        let mut near = create_dial_out_member("near", &far);
        near.start();
        near.run_script("agent_jump far -wait");
        Self { near, far, proxy }
    }

    /// Applies `profile` to all later traffic.
    pub fn set_link_profile(&self, profile: LinkProfile) {
        *self.proxy.profile.lock().unwrap() = profile;
    }

    /// Runs `wayfare run -e` with `arguments` on `near`. Returns the bytes sent in each direction,
    /// and the output.
    pub fn measure_traffic(&self, arguments: &[&str]) -> ([u64; 2], String) {
        let count = |direction: usize| self.proxy.byte_counts[direction].load(Ordering::Relaxed);
        let before = [0, 1].map(count);
        let output = self.near.assert_success(&[&["run", "-e"], arguments].concat());
        ([0, 1].map(|direction| count(direction) - before[direction]), output)
    }
}

impl Proxy {
    fn accept_connections(self: Arc<Self>, listener: &TcpListener, port: u16) -> io::Result<()> {
        loop {
            let sockets = [listener.accept()?.0, TcpStream::connect((Ipv4Addr::LOCALHOST, port))?];
            for direction in [0, 1] {
                let (proxy, from, to) = (
                    self.clone(),
                    sockets[direction].try_clone()?,
                    sockets[1 - direction].try_clone()?,
                );
                thread::spawn(move || proxy.forward_bytes(direction, from, to));
            }
        }
    }

    /// Copies `from` to `to` at the link's bandwidth, with a delay of half the round-trip time.
    fn forward_bytes(
        &self,
        direction: usize,
        mut from: TcpStream,
        mut to: TcpStream,
    ) -> io::Result<()> {
        to.set_nodelay(true)?;
        let (delay_sender, delay_receiver) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::spawn(move || {
            for (delivery_time, bytes) in delay_receiver {
                thread::sleep(delivery_time.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)?;
            }
            to.shutdown(Shutdown::Write)
        });
        let (mut buffer, mut free_at) = ([0; 16 << 10], Instant::now());
        while let length @ 1.. = from.read(&mut buffer)? {
            self.byte_counts[direction].fetch_add(length as u64, Ordering::Relaxed);
            let LinkProfile { round_trip, bytes_per_second } = *self.profile.lock().unwrap();
            let transmit_time = Duration::from_secs_f64(length as f64 / bytes_per_second);
            free_at = free_at.max(Instant::now()) + transmit_time;
            delay_sender.send((free_at + round_trip / 2, buffer[..length].to_vec())).ok();
        }
        Ok(())
    }
}
