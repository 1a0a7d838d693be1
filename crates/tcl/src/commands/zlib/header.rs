//! A gzip header as a dictionary.

use crate::encoding::Encoding;
use crate::exception::Result;
use crate::value::{Dict, Value};
use crate::zlib::Header;

pub fn from_dict(dict: &Value) -> Result<Header> {
    let dict = dict.as_dict()?;
    let text = |key| dict.get(key).map(|text| Encoding::LATIN1.encode(&text.text()));
    let number = |key| dict.get(key).map_or(Ok(0), Value::as_int);
    let kind = dict.get("type").map(|kind| kind.match_exact_keyword("type", &["binary", "text"]));
    Ok(Header {
        comment: text("comment"),
        checked: dict.get("crc").map_or(Ok(false), Value::as_bool)?,
        file_name: text("filename"),
        os: number("os")? as u8,
        time: number("time")? as u32,
        is_text: kind.transpose()? == Some("text"),
    })
}

/// The dictionary is empty until the header has been read.
pub fn to_dict(header: Option<&Header>) -> Dict {
    let Some(header) = header else { return Dict::new() };
    let text = |text: &Option<Vec<u8>>| text.clone().map(Value::bytes);
    let entries = [
        ("comment", text(&header.comment)),
        ("crc", Some(header.checked.into())),
        ("filename", text(&header.file_name)),
        ("os", (header.os != Header::UNKNOWN_OS).then(|| i64::from(header.os).into())),
        ("time", (header.time != 0).then(|| header.time.into())),
        ("type", Some(if header.is_text { "text" } else { "binary" }.into())),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}
