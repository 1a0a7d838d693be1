//! The arguments and value parsers that several groups of subcommands use.

use std::error::Error;

use clap::builder::{OsStringValueParser, TypedValueParser};
use wayfare_engine::os_text::decode_os_str;
use wayfare_host::Name;

#[derive(clap::Args)]
pub struct TargetHosts {
    /// Run the command on these hosts, which you administer
    #[arg(long = "on", value_name = "HOST,...|tag:TAG|all", value_delimiter = ',')]
    pub hosts: Vec<String>,
}

/// Accepts an argument that need not be UTF-8, and keeps its bytes.
pub fn build_os_text_parser() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(decode_os_str)
}

/// Parses a name that a member or an owner may have.
pub fn parse_member_name(text: &str) -> Result<Name, Box<dyn Error + Send + Sync>> {
    let name: Name = text.parse()?;
    name.find_member_conflict().map_or(Ok(name), |cause| Err(cause.into()))
}

/// Parses a name that is not reserved as a tag.
pub fn parse_tag(text: &str) -> Result<Name, Box<dyn Error + Send + Sync>> {
    let tag: Name = text.parse()?;
    tag.find_tag_conflict().map_or(Ok(tag), |cause| Err(cause.into()))
}
