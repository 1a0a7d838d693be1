//! Tcl's encoding names and their conversion tables.

use encoding_rs as web;
use oem_cp::code_table as dos;

#[derive(Clone, Copy)]
pub enum Scheme {
    Utf8,
    /// Little-endian on every host, so that a script's results don't depend on where it runs.
    Utf16,
    /// The given number of initial code points, one byte each.
    Direct(u32),
    Single(&'static web::Encoding),
    /// A Windows code page without its additions at 0x80 to 0x9F.
    Iso(&'static web::Encoding),
    /// The characters for the bytes from 0x80 up.
    Dos(&'static [char; 128]),
    Multiple(&'static web::Encoding),
    /// EUC-JP's pairs without their high bits.
    Jis0208,
    /// ASCII and [`Self::Jis0208`], with escape sequences between them.
    Iso2022,
}

use Scheme::*;

pub static ENCODINGS: &[(&str, Scheme)] = &[
    ("utf-8", Utf8),
    ("iso8859-1", Direct(0x100)),
    ("ascii", Direct(0x80)),
    ("identity", Utf8),
    ("unicode", Utf16),
    ("big5", Multiple(web::BIG5)),
    ("cp437", Dos(&dos::DECODING_TABLE_CP437)),
    ("cp737", Dos(&dos::DECODING_TABLE_CP737)),
    ("cp775", Dos(&dos::DECODING_TABLE_CP775)),
    ("cp850", Dos(&dos::DECODING_TABLE_CP850)),
    ("cp852", Dos(&dos::DECODING_TABLE_CP852)),
    ("cp855", Dos(&dos::DECODING_TABLE_CP855)),
    ("cp860", Dos(&dos::DECODING_TABLE_CP860)),
    ("cp861", Dos(&dos::DECODING_TABLE_CP861)),
    ("cp862", Dos(&dos::DECODING_TABLE_CP862)),
    ("cp863", Dos(&dos::DECODING_TABLE_CP863)),
    ("cp865", Dos(&dos::DECODING_TABLE_CP865)),
    ("cp866", Single(web::IBM866)),
    ("cp869", Dos(&dos::DECODING_TABLE_CP869)),
    ("cp874", Single(web::WINDOWS_874)),
    ("cp932", Multiple(web::SHIFT_JIS)),
    ("cp936", Multiple(web::GBK)),
    ("cp949", Multiple(web::EUC_KR)),
    ("cp950", Multiple(web::BIG5)),
    ("cp1250", Single(web::WINDOWS_1250)),
    ("cp1251", Single(web::WINDOWS_1251)),
    ("cp1252", Single(web::WINDOWS_1252)),
    ("cp1253", Single(web::WINDOWS_1253)),
    ("cp1254", Single(web::WINDOWS_1254)),
    ("cp1255", Single(web::WINDOWS_1255)),
    ("cp1256", Single(web::WINDOWS_1256)),
    ("cp1257", Single(web::WINDOWS_1257)),
    ("cp1258", Single(web::WINDOWS_1258)),
    ("euc-cn", Multiple(web::GBK)),
    ("euc-jp", Multiple(web::EUC_JP)),
    ("euc-kr", Multiple(web::EUC_KR)),
    ("gb2312", Multiple(web::GBK)),
    ("iso2022-jp", Iso2022),
    ("iso8859-2", Single(web::ISO_8859_2)),
    ("iso8859-3", Single(web::ISO_8859_3)),
    ("iso8859-4", Single(web::ISO_8859_4)),
    ("iso8859-5", Single(web::ISO_8859_5)),
    ("iso8859-6", Single(web::ISO_8859_6)),
    ("iso8859-7", Single(web::ISO_8859_7)),
    ("iso8859-8", Single(web::ISO_8859_8)),
    ("iso8859-9", Iso(web::WINDOWS_1254)),
    ("iso8859-10", Single(web::ISO_8859_10)),
    ("iso8859-11", Iso(web::WINDOWS_874)),
    ("iso8859-13", Single(web::ISO_8859_13)),
    ("iso8859-14", Single(web::ISO_8859_14)),
    ("iso8859-15", Single(web::ISO_8859_15)),
    ("iso8859-16", Single(web::ISO_8859_16)),
    ("jis0208", Jis0208),
    ("koi8-r", Single(web::KOI8_R)),
    ("koi8-u", Single(web::KOI8_U)),
    ("macCyrillic", Single(web::X_MAC_CYRILLIC)),
    ("macRoman", Single(web::MACINTOSH)),
    ("shiftjis", Multiple(web::SHIFT_JIS)),
    ("tis-620", Iso(web::WINDOWS_874)),
];

/// The bytes that ISO 8859 leaves to control characters.
pub const CONTROLS: std::ops::Range<u8> = 0x80..0xA0;
