//! The gzip header, as specified by RFC 1952.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{Error, Format};

/// The two magic bytes and the only compression method.
const MAGIC: [u8; 3] = [0x1F, 0x8B, 8];
const TEXT: u8 = 1;
const CHECKED: u8 = 2;
const EXTRA: u8 = 4;
const FILE_NAME: u8 = 8;
const COMMENT: u8 = 16;
const RESERVED: u8 = 0xE0;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub is_text: bool,
    /// The header has a checksum of its own.
    pub checked: bool,
    pub time: u32,
    pub os: u8,
    pub file_name: Option<Vec<u8>>,
    pub comment: Option<Vec<u8>>,
}

impl Header {
    pub const UNIX: u8 = 3;
    pub const UNKNOWN_OS: u8 = 255;

    pub(super) fn to_bytes(&self, level: u8) -> Vec<u8> {
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        let flags = flag(self.is_text, TEXT)
            | flag(self.checked, CHECKED)
            | flag(self.file_name.is_some(), FILE_NAME)
            | flag(self.comment.is_some(), COMMENT);
        let effort = flag(level == 9, 2) | flag(level < 2, 4);
        let mut bytes =
            [&MAGIC[..], &[flags], &self.time.to_le_bytes(), &[effort, self.os]].concat();
        for text in [&self.file_name, &self.comment].into_iter().flatten() {
            bytes.extend(text.iter().take_while(|&&byte| byte != 0).chain([&0]));
        }
        if self.checked {
            bytes.extend(compute_header_checksum(&bytes));
        }
        bytes
    }

    /// Returns the header at the start of `bytes` and its length, or `None` if more input is
    /// needed.
    pub(super) fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, Error> {
        let wrong_start = bytes.iter().zip(MAGIC).any(|(byte, magic)| *byte != magic);
        if wrong_start || bytes.get(3).is_some_and(|flags| flags & RESERVED != 0) {
            return Err(Error::Corrupt);
        }
        let Some((header, rest)) = Self::parse_fields(bytes) else { return Ok(None) };
        let length = bytes.len() - rest.len();
        match rest.first_chunk() {
            _ if !header.checked => Ok(Some((header, length))),
            Some(sum) if *sum == compute_header_checksum(&bytes[..length]) => {
                Ok(Some((header, length + 2)))
            }
            Some(_) => Err(Error::Corrupt),
            None => Ok(None),
        }
    }

    fn parse_fields(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[_, _, _, flags, ref time @ .., _, os], mut rest) =
            bytes.split_first_chunk::<10>()?;
        if flags & EXTRA != 0 {
            let (length, extra) = rest.split_first_chunk()?;
            rest = extra.get(u16::from_le_bytes(*length).into()..)?;
        }
        let mut texts = [None, None];
        for (text, flag) in texts.iter_mut().zip([FILE_NAME, COMMENT]) {
            if flags & flag != 0 {
                meter::work(rest.len() / 16);
                let end = memchr::memchr(0, rest)?;
                (*text, rest) = (Some(rest[..end].to_vec()), &rest[end + 1..]);
            }
        }
        let [file_name, comment] = texts;
        let (is_text, checked) = (flags & TEXT != 0, flags & CHECKED != 0);
        Some((
            Self { is_text, checked, time: u32::from_le_bytes(*time), os, file_name, comment },
            rest,
        ))
    }
}

fn compute_header_checksum(bytes: &[u8]) -> [u8; 2] {
    (Format::Gzip.update_checksum(0, bytes) as u16).to_le_bytes()
}
