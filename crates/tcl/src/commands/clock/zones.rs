//! The time zone rules that have been fetched from the host.
//!
//! They are stored in the image, because a restored agent must make the same requests as one that
//! never stopped. They are dropped on arrival at another host, which has its own zone.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{Answer, Fault, Reply};

use crate::clock::zone::Zone;
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::value::{Table, Value};
use crate::vm::build_unexpected_reply_error;

/// The name under which the host's own zone is kept.
const HOST_ZONE: &str = "";

/// The zone that a call is to use.
#[derive(Serialize, Deserialize)]
pub(super) struct ZoneSelector {
    name: String,
    /// Whether `name` comes from the environment. If so and it is unknown, the host's zone is used.
    by_default: bool,
}

impl ZoneSelector {
    pub fn from_name(name: &str) -> Self {
        Self { name: name.to_owned(), by_default: false }
    }

    pub fn from_environment(interp: &mut Interp) -> Result<Self> {
        let name = match interp.get_var_if_set("::env(TCL_TZ)")? {
            None => interp.get_var_if_set("::env(TZ)")?,
            name => name,
        };
        Ok(Self { name: name.unwrap_or_default().to_string(), by_default: true })
    }
}

/// TZif data by name. It is empty for a zone that the host does not have.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Zones(Table<Value>);

impl Zones {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the zone for `selector`, or as the inner error the name that must first be requested
    /// from the host.
    pub(super) fn find(&self, selector: &ZoneSelector) -> Result<Result<Zone, String>> {
        wayfare_engine::meter::work(selector.name.len());
        if let Some(zone) = Zone::from_description(&selector.name) {
            return Ok(Ok(zone));
        }
        let name = &*selector.name;
        let fallback = selector.by_default.then_some(HOST_ZONE);
        for file in [name.strip_prefix(':').unwrap_or(name)].into_iter().chain(fallback) {
            let Some(data) = self.0.get(file) else { return Ok(Err(file.to_owned())) };
            let parsed =
                data.get_or_cache(|_| true, || Ok(Zone::from_tzif(&data.as_bytes()).into()))?;
            if let Some(zone) = Option::clone(&parsed) {
                return Ok(Ok(zone));
            }
        }
        match name.starts_with(':') {
            _ if selector.by_default => Ok(Ok(Zone::from_offset(0, "UTC"))),
            true => bail!(["CLOCK", "badTimeZone", name], "time zone \"{name}\" not found"),
            false => bail!(["CLOCK", "badTimeZone", name], "time zone {name} not found"),
        }
    }

    pub(super) fn build_request(name: &str) -> OsRequest {
        OsRequest::TimeZone { name: (name != HOST_ZONE).then(|| name.to_owned()) }
    }

    pub(super) fn record_reply(&mut self, name: String, answer: Answer) -> Result<()> {
        let data = match answer {
            Ok(Reply::Os(OsReply::Bytes(data))) => data,
            Ok(_) => return Err(build_unexpected_reply_error()),
            Err(Fault::Os(_)) => Vec::new(),
            Err(fault) => return Err(fault.into()),
        };
        self.0.insert(name.into(), Value::bytes(data));
        Ok(())
    }
}
