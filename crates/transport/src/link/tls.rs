//! TLS 1.3 between raw Ed25519 keys, with no certificates and no authorities.
//!
//! The handshake proves only that each side holds the key that it presents. That key goes to the
//! protocol, which compares it with the one pinned in a member's record or an invitation before
//! it sends or serves anything.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    PeerIncompatible, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::ByteStream;

/// What comes before an Ed25519 seed in PKCS #8, and before a public key in X.509 (RFC 8410).
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

pub(super) type Key = [u8; 32];

/// The encrypted byte stream of a link.
pub type LinkStream = TlsStream<Box<dyn ByteStream>>;

/// This host's side of every handshake.
pub(super) struct Tls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Tls {
    pub fn new(seed: &[u8; 32]) -> Result<Self, Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let private = PrivatePkcs8KeyDer::from([PRIVATE_PREFIX, seed].concat());
        let key = aws_lc_rs::sign::any_eddsa_type(&private)?;
        let public = key.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
        let identity = Arc::new(CertifiedKey::new(vec![public.into()], key));
        let verifier = Arc::new(Verifier { provider: provider.clone() });

        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity.clone())));
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity)));
        // A resumed session would skip the proof of the key.
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    /// Performs the server handshake. Returns the stream and the peer's public key.
    pub async fn accept(&self, pipe: Box<dyn ByteStream>) -> io::Result<(LinkStream, Key)> {
        extract_peer_key(self.acceptor.accept(pipe).await?.into())
    }

    /// Performs the client handshake. Returns the stream and the peer's public key.
    pub async fn connect(&self, pipe: Box<dyn ByteStream>) -> io::Result<(LinkStream, Key)> {
        // The server name is not verified, and an IP address suppresses SNI.
        let name = ServerName::from(IpAddr::from(Ipv4Addr::UNSPECIFIED));
        extract_peer_key(self.connector.connect(name, pipe).await?.into())
    }
}

fn extract_peer_key(stream: LinkStream) -> io::Result<(LinkStream, Key)> {
    let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = presented.ok_or(Error::NoCertificatesPresented).and_then(parse_ed25519_key);
    Ok((stream, key.map_err(io::Error::other)?))
}

fn parse_ed25519_key(presented: &CertificateDer<'_>) -> Result<Key, Error> {
    let key = presented.strip_prefix(PUBLIC_PREFIX).and_then(|key| key.try_into().ok());
    key.ok_or(CertificateError::BadEncoding.into())
}

#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
}

/// The methods that rustls requires of both client and server verifiers.
macro_rules! raw_key_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(
                message,
                &key.as_ref().into(),
                signature,
                algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        parse_ed25519_key(key).map(|_| ServerCertVerified::assertion())
    }

    raw_key_signatures!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        parse_ed25519_key(key).map(|_| ClientCertVerified::assertion())
    }

    raw_key_signatures!();
}
