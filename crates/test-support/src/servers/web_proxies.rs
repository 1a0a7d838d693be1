//! A reverse proxy and a forward proxy, for the WebSocket transport.

use std::fs;

use tempfile::TempDir;

use super::{Server, create_certificate_directory, find_free_port};
use crate::Host;

/// nginx, which terminates TLS and forwards WebSocket to a backend port, and a forward proxy, which
/// is its only allowed client.
pub struct WebProxies {
    /// The reverse proxy.
    pub nginx: Server,
    /// The forward proxy, tinyproxy.
    pub proxy: Server,
    directory: TempDir,
}

impl WebProxies {
    /// Starts both proxies. nginx forwards to the loopback port `backend`.
    pub fn start(backend: u16) -> Self {
        let (directory, port, proxy) =
            (create_certificate_directory(), find_free_port(), find_free_port());
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path .;"));
        let nginx = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {}
               server {{
                 listen 127.0.0.1:{port} ssl;
                 ssl_certificate certificate.pem; ssl_certificate_key key.pem;
                 allow 127.0.0.2; deny all;
                 location /wayfare {{
                   proxy_pass http://127.0.0.1:{backend};
                   proxy_http_version 1.1;
                   proxy_set_header Upgrade $http_upgrade;
                   proxy_set_header Connection upgrade;
             }} }} }}",
            temp_paths.join(" ")
        );
        let tinyproxy = format!(
            "Port {proxy}\nListen 127.0.0.1\nBind 127.0.0.2\nBasicAuth ann sesame\nTimeout 600\n"
        );
        fs::write(directory.path().join("nginx.conf"), nginx).unwrap();
        fs::write(directory.path().join("proxy.conf"), tinyproxy).unwrap();
        let directory_path = directory.path().to_str().unwrap();
        let nginx = ["nginx", "-p", directory_path, "-e", "stderr", "-c", "nginx.conf"];
        Self {
            nginx: Server::spawn(directory.path(), port, "KILL", &nginx),
            proxy: Server::spawn(
                directory.path(),
                proxy,
                "KILL",
                &["tinyproxy", "-d", "-c", "proxy.conf"],
            ),
            directory,
        }
    }

    /// Returns the WebSocket URL that nginx serves.
    pub fn format_url(&self) -> String {
        format!("wss://127.0.0.1:{}/wayfare", self.nginx.port)
    }

    /// Creates a home that dials through the proxy with `password` and trusts nginx's certificate.
    pub fn create_host(&self, name: &str, password: &str, options: &[&str]) -> Host {
        let proxy = format!("http://ann:{password}@127.0.0.1:{}", self.proxy.port);
        let host = Host::init(name, &[&["--proxy", &proxy], options].concat());
        host.append_config(&format!(
            "certificate = {:?}",
            self.directory.path().join("certificate.pem")
        ));
        host
    }
}
