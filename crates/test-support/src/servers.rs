//! Real broker, mail and proxy servers on loopback. Each exits with the test process.

mod email;
mod nats;
mod process;
mod smtp;
mod web_proxies;

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

pub use email::EmailServers;
pub use nats::Nats;
pub use process::Server;
pub use smtp::MailServer;
pub use web_proxies::WebProxies;

/// Returns a free port below the kernel's ephemeral range.
pub fn find_free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| 10_000 + (getrandom::u32().unwrap() % 22_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Creates a world-readable directory with `certificate.pem` and `key.pem` for 127.0.0.1.
fn create_certificate_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
        -out certificate.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=CA:FALSE";
    let output = Command::new("openssl").args(request.split(' ')).current_dir(&directory).output();
    assert!(output.as_ref().is_ok_and(|output| output.status.success()), "{output:?}");
    directory
}
