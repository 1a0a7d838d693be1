//! ASCII armor: encoding of bundles as e-mail text.
//!
//! Mail servers change encodings, rewrap lines and add footers. The data is therefore Base64
//! between two markers, with a checksum, and the headers serve only to find it.

use std::time::{Duration, SystemTime};

use data_encoding::BASE64;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{Address, Message};
use mail_parser::MessageParser;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use wayfare_protocol::{Mailbox, OpaqueId};

const BEGIN: &str = "-----BEGIN-WAYFARE-----";
const END: &str = "-----END-WAYFARE-----";
const PREAMBLE: &str = "This is sealed post for a Wayfare host, which will collect and delete it.";
/// In Base64 this is under 6 MB. Postfix accepts 10 MB by default.
const MAX_PART_BYTES: usize = 4 << 20;
/// An upper bound on the size of a valid e-mail, under any transfer encoding.
pub(super) const MAX_EMAIL_BYTES: usize = 4 * MAX_PART_BYTES;
/// The bytes that make one line of 76 characters.
const BYTES_PER_LINE: usize = 57;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Part {
    pub to: OpaqueId,
    /// The hash of the whole bundle.
    pub bundle: OpaqueId,
    pub index: u32,
    pub count: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

fn encode_value(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

fn hash_bundle(bytes: &[u8]) -> OpaqueId {
    OpaqueId::derive("e-mail", &Bytes::new(bytes))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ComposeError {
    #[error(transparent)]
    Address(#[from] lettre::address::AddressError),
    #[error(transparent)]
    Message(lettre::error::Error),
}

/// Returns the e-mails that carry `messages`, built lazily.
pub(super) fn compose_emails(
    from: &Address,
    to: &Mailbox,
    messages: Vec<Vec<u8>>,
) -> impl Iterator<Item = Result<Message, ComposeError>> + use<> {
    // The timestamp makes a retransmission differ, since some servers drop mail with a duplicate
    // id.
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let bundle_bytes =
        encode_value(&(time, messages.into_iter().map(ByteBuf::from).collect::<Vec<_>>()));
    let (bundle, count) = (hash_bundle(&bundle_bytes), bundle_bytes.len().div_ceil(MAX_PART_BYTES));
    let (from, to) = (from.clone(), to.clone());
    (0..count).map(move |index| {
        let bytes = bundle_bytes
            [index * MAX_PART_BYTES..bundle_bytes.len().min((index + 1) * MAX_PART_BYTES)]
            .to_vec();
        let part = Part { to: to.id, bundle, index: index as u32, count: count as u32, bytes };
        let address = to.email.as_deref().unwrap_or_default().parse::<Address>();
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        Message::builder()
            .message_id(Some(format!("<{bundle}.{index}@{}>", from.domain())))
            .from(from.clone().into())
            .to(address?.into())
            .subject(format!("Wayfare post for {}", to.id))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN)
            .body(format_part(&part))
            .map_err(ComposeError::Message)
    })
}

fn format_part(part: &Part) -> String {
    let mut text = format!("{PREAMBLE}\r\n\r\n{BEGIN}\r\n");
    for line in encode_value(&(part, OpaqueId::derive("part", part))).chunks(BYTES_PER_LINE) {
        BASE64.encode_append(line, &mut text);
        text.push_str("\r\n");
    }
    text + END + "\r\n"
}

/// Returns the part in `email`, if it has an intact one.
pub(super) fn parse_part(email: &[u8]) -> Option<Part> {
    let message = MessageParser::default().parse(email)?;
    (0..message.text_body_count()).find_map(|index| {
        let text = message.body_text(index)?;
        let (armour, _) = text.split_once(BEGIN)?.1.split_once(END)?;
        let bytes = BASE64.decode(armour.split_ascii_whitespace().collect::<String>().as_bytes());
        let (part, checksum): (Part, OpaqueId) = postcard::from_bytes(&bytes.ok()?).ok()?;
        (OpaqueId::derive("part", &part) == checksum && part.index < part.count).then_some(part)
    })
}

/// Returns the messages in the reassembled `bundle_bytes`, if their hash is `bundle`.
pub(super) fn decode_bundle(bundle: OpaqueId, bundle_bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    (hash_bundle(bundle_bytes) == bundle).then_some(())?;
    let (_, messages): (Duration, Vec<ByteBuf>) = postcard::from_bytes(bundle_bytes).ok()?;
    Some(messages.into_iter().map(ByteBuf::into_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_emails(messages: Vec<Vec<u8>>) -> Vec<String> {
        let to =
            Mailbox { id: OpaqueId::derive("test", &0), email: Some("far@example.org".into()) };
        let composed = compose_emails(&"near@example.org".parse().unwrap(), &to, messages);
        composed.map(|email| String::from_utf8(email.unwrap().formatted()).unwrap()).collect()
    }

    #[test]
    fn the_sample_email_decodes_unchanged() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/post-1.eml");
        if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !std::fs::exists(path).unwrap() {
            std::fs::write(path, &format_emails(vec![b"one".into(), b"two".into()])[0]).unwrap();
        }
        let part = parse_part(&std::fs::read(path).unwrap()).unwrap();
        assert_eq!(decode_bundle(part.bundle, &part.bytes).unwrap(), [&b"one"[..], b"two"]);
    }

    #[test]
    fn a_part_survives_what_mail_servers_do_but_not_damage() {
        let [email] = &format_emails(vec![vec![7; 300]])[..] else { panic!("it takes one e-mail") };
        let part = parse_part(email.as_bytes()).unwrap();
        let body = format_part(&part);
        let as_base64 = BASE64.encode(body.as_bytes());
        let quoted = body.replace('=', "=3D").replace("AR", "A=\r\nR");
        let html = body.replace("\r\n", "<br>\r\n");
        for changed in [
            email.replace("\r\n", " \n").replacen(" \n \n", "\n\n", 1),
            format!("{email}\r\n-- \r\nScanned for viruses\r\n"),
            format!("Content-Transfer-Encoding: base64\r\n\r\n{as_base64}"),
            format!("Content-Transfer-Encoding: quoted-printable\r\n\r\n{quoted}"),
            format!("Content-Type: text/html\r\n\r\n<p>{html}</p>"),
            format!(
                "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nEXTERNAL\r\n--b\r\n\r\n{body}\r\n--b--\r\n"
            ),
        ] {
            assert_eq!(parse_part(changed.as_bytes()).as_ref(), Some(&part), "{changed}");
        }
        assert_eq!(parse_part(email.replacen("BwcH", "BwcG", 1).as_bytes()), None);
        assert_eq!(parse_part(&email.as_bytes()[..email.len() - 40]), None);
    }
}
