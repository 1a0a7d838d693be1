//! A real mail server on loopback, for a test's hosts to send e-mail through.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::paths::get_script_path;
use crate::{Host, wait_until};

/// An SMTP server that records the e-mails that it receives.
pub struct MailServer {
    process: Child,
    port: u16,
    directory: TempDir,
}

impl MailServer {
    /// Starts a server without authentication, and configures `host` to send through it.
    pub fn start_for_host(host: &Host) -> Self {
        let server = Self::start(tempfile::tempdir().unwrap(), &[]);
        server.configure_host(host, "security = 'none'");
        server
    }

    /// Starts a server that requires STARTTLS and a login. Its certificate is `certificate.pem`.
    pub fn start_secure() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let output =
            Command::new("openssl").args(request.split(' ')).current_dir(&directory).output();
        assert!(output.as_ref().is_ok_and(|output| output.status.success()), "{output:?}");
        Self::start(directory, &["certificate.pem", "key.pem"])
    }

    fn start(directory: TempDir, arguments: &[&str]) -> Self {
        let mut command = Command::new("/usr/bin/python3");
        command.arg(get_script_path("smtp_server.py")).arg(".").args(arguments);
        command.current_dir(&directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let port =
            line.expect("the SMTP server prints its port; scripts/test installs aiosmtpd").unwrap();
        Self { process, port: port.parse().unwrap(), directory }
    }

    /// Replaces the `[email]` table of `host`.
    pub fn configure_host(&self, host: &Host, settings: &str) {
        let file = host.home.join("host.toml");
        let text = fs::read_to_string(&file).unwrap();
        let (others, port) = (text.split("[email]").next().unwrap(), self.port);
        let table = format!(
            "[email]\nserver = '127.0.0.1'\nport = {port}\nfrom = 'wayfare@example.org'\n\
             owner = 'ann@example.org'\n{settings}\n"
        );
        fs::write(file, format!("{others}{table}")).unwrap();
    }

    /// Returns the path of `name` in the server's working directory.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Returns each received e-mail: its lower-case headers, `recipients` and `body`.
    pub fn read_inbox(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.resolve_path("inbox")).unwrap_or_default();
        let complete_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        complete_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for `count` e-mails, asserts that there are no more, and returns them.
    #[track_caller]
    pub fn wait_for_emails(&self, count: usize) -> Vec<Value> {
        wait_until(&format!("{count} e-mails are received"), || self.read_inbox().len() >= count);
        let inbox = self.read_inbox();
        assert_eq!(inbox.len(), count, "{inbox:?}");
        inbox
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
