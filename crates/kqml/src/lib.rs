//! KQML, the language in which agents say what they want of each other.
//!
//! A [`Message`] is a verb with keyed values: `(ask-one :receiver stock :content (price ibm))`.
//! Parse one with [`str::parse`], take many from a stream with a [`Reader`], and print with
//! [`Display`](std::fmt::Display). Whatever is printed reads back as one value, so no text can
//! break out of the place where it was put.
//!
//! ```
//! use wayfare_kqml::{Message, Value};
//!
//! let asked: Message = "(ASK-ONE :Content (price ibm))".parse()?;
//! assert_eq!(asked.verb(), "ask-one");
//! assert!(asked.matches(&"(ask-one &key :content (price . *))".parse()?));
//!
//! let told = Message::new("tell").with("content", Value::text("14 \"dollars\""));
//! assert_eq!(told.to_string(), r#"(tell :content "14 \"dollars\"")"#);
//! # Ok::<(), wayfare_kqml::Error>(())
//! ```

mod error;
mod message;
mod parser;
mod pattern;
mod reader;
mod value;

pub use error::{Error, ErrorKind, Position};
pub use message::Message;
pub use parser::Limits;
pub use reader::Reader;
pub use value::{Mark, Value, Word};
