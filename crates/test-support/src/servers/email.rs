//! An SMTP server and an IMAP server, for the e-mail transport.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Server, create_certificate_directory, find_free_port};
use crate::paths::get_script_path;
use crate::{Host, start_and_join};

/// aiosmtpd and Dovecot, with a mailbox for every user.
pub struct EmailServers {
    /// The SMTP server, aiosmtpd.
    pub smtp: Server,
    /// The IMAP server, Dovecot.
    pub imap: Server,
    imaps: u16,
    directory: TempDir,
}

impl EmailServers {
    /// Starts both servers.
    pub fn start() -> Self {
        let (directory, [smtp, imap, imaps]) =
            (create_certificate_directory(), [(); 3].map(|()| find_free_port()));
        let directory_path = directory.path().to_str().unwrap();
        let id = |flag| {
            String::from_utf8(Command::new("id").arg(flag).output().unwrap().stdout).unwrap()
        };
        let (user, group) = (id("-un"), id("-gn"));
        // Dovecot requires an unprivileged user for its internal processes.
        let (user, group) =
            if user == "root\n" { ("nobody", "nogroup") } else { (user.trim(), group.trim()) };
        let dovecot = format!(
            "base_dir = {directory_path}/run\nstate_dir = {directory_path}/state\nlog_path = /dev/stderr\nprotocols = imap
             listen = 127.0.0.1\nssl_cert = <{directory_path}/certificate.pem\nssl_key = <{directory_path}/key.pem
             default_login_user = {user}\ndefault_internal_user = {user}\ndefault_internal_group = {group}
             first_valid_uid = 1\nauth_failure_delay = 0\nmail_fsync = never
             mail_location = maildir:{directory_path}/boxes/%n
             passdb {{\n driver = static\n args = password=sesame\n }}
             userdb {{\n driver = static\n args = uid={user} gid={group} home={directory_path}/boxes/%n\n }}
             service anvil {{\n chroot =\n unix_listener anvil-auth-penalty {{\n mode = 0\n }}\n }}
             service imap-login {{\n chroot =
               inet_listener imap {{\n port = {imap}\n }}
               inet_listener imaps {{\n port = {imaps}\n }}
             }}\n"
        );
        fs::write(directory.path().join("dovecot.conf"), dovecot).unwrap();
        fs::create_dir(directory.path().join("archive")).unwrap();
        let (script, settings) =
            (get_script_path("maildir_server.py"), format!("{directory_path}/dovecot.conf"));
        Self {
            smtp: Server::spawn(
                directory.path(),
                smtp,
                "KILL",
                &["/usr/bin/python3", &script, ".", &smtp.to_string()],
            ),
            imap: Server::spawn(
                directory.path(),
                imap,
                "TERM",
                &["dovecot", "-F", "-c", &settings],
            ),
            imaps,
            directory,
        }
    }

    /// Returns the path of `name` in the servers' working directory.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Creates a home whose only transport is e-mail.
    pub fn create_host(&self, name: &str) -> Host {
        let host = Host::init(name, &["--listen", "none"]);
        self.configure_host(&host, name);
        host
    }

    /// Configures `host` with the mailbox of `user`. `beta` uses implicit TLS for IMAP, and other
    /// users use STARTTLS.
    pub fn configure_host(&self, host: &Host, user: &str) {
        for part in ["", "new", "cur", "tmp"] {
            let path = self.resolve_path("boxes").join(user).join(part);
            fs::create_dir_all(&path).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
        }
        let (smtp, certificate) = (self.smtp.port, self.resolve_path("certificate.pem"));
        let (port, security) =
            if user == "beta" { (self.imaps, "tls") } else { (self.imap.port, "starttls") };
        let settings = format!(
            "[email]\nserver = '127.0.0.1'\nport = {smtp}\ncertificate = {certificate:?}
             login = {{user = '{user}', password = 'sesame'}}
             from = '{user}@example.org'\nowner = 'ann@example.org'
             [email.imap]\nserver = '127.0.0.1'\nport = {port}\nsecurity = '{security}'"
        );
        host.append_config(&settings);
    }

    /// Starts a host for each of `names`. All join the first by e-mail.
    pub fn start_network<const N: usize>(&self, names: [&str; N]) -> [Host; N] {
        start_and_join(names.map(|name| self.create_host(name)))
    }
}
