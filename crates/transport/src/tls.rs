//! Certificate-based TLS to third-party servers.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{ByteStream, add_context};

/// Returns a connector that trusts the system's certificate authorities and those in the PEM file
/// `certificate`.
pub(crate) fn create_connector(certificate: Option<&Path>) -> io::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = certificate {
        let context = format!("can't use the certificate {}", path.display());
        let certificates =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        if roots.add_parsable_certificates(certificates.map_err(add_context(&context))?).0 == 0 {
            return Err(add_context(context)("it is not in PEM format"));
        }
    }
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}

pub(crate) async fn connect_tls<P: ByteStream>(
    connector: &TlsConnector,
    server: String,
    stream: P,
) -> io::Result<TlsStream<P>> {
    let name = ServerName::try_from(server).map_err(io::Error::other)?;
    connector.connect(name, stream).await.map_err(add_context("TLS failed"))
}
