//! The output buffer, which holds written text as encoded bytes.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::LineEnd;
use crate::encoding::{Encoder, Encoding};
use crate::interp::is_default;
use crate::value::{Form, Value};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Output {
    #[serde(with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    pub bytes: Vec<u8>,
    pub encoder: Encoder,
    #[serde(skip_serializing_if = "is_default")]
    pub line_end: LineEnd,
    /// Written when the channel is closed.
    #[serde(skip_serializing_if = "is_default")]
    pub end_mark: Option<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Buffering {
    #[default]
    Full,
    Line,
    None,
}

impl Output {
    /// Adds text. On a binary channel a character stands for its low eight bits.
    #[inline]
    pub(super) fn append_value(&mut self, text: &Value, is_binary: bool) {
        let is_bytes = is_binary || text.form() == Form::Bytes;
        if !is_bytes || self.encoder.encoding() != Encoding::LATIN1 {
            return self.append_str(&text.text());
        }
        let bytes = text.as_bytes();
        meter::reserve(bytes.len());
        match self.line_end {
            LineEnd::Auto | LineEnd::Lf => self.bytes.extend_from_slice(&bytes),
            _ => self.append_str(&Encoding::LATIN1.decode(&bytes)),
        }
    }

    #[inline]
    pub(super) fn append_str(&mut self, text: &str) {
        let line_end = match self.line_end {
            LineEnd::Auto | LineEnd::Lf => return self.encoder.encode(text, &mut self.bytes),
            LineEnd::Cr => "\r",
            LineEnd::CrLf => "\r\n",
        };
        for (index, line) in text.split('\n').enumerate() {
            meter::work(4);
            if index > 0 {
                self.encoder.encode(line_end, &mut self.bytes);
            }
            self.encoder.encode(line, &mut self.bytes);
        }
    }

    /// Appends the encoder's final bytes and the end-of-file character.
    pub fn finish(&mut self) {
        self.encoder.finish(&mut self.bytes);
        self.bytes.extend(self.end_mark.take());
    }
}
