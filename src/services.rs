//! The service agents that are built into every host.

use wayfare_host::ServiceAgent;

/// Defines the service `agents/$name.tcl`, prefixed with the shared `service.tcl`.
macro_rules! tcl_service {
    ($name:literal) => {
        ServiceAgent {
            name: $name,
            language: "tcl",
            code: concat!(
                include_str!("../agents/service.tcl"),
                include_str!(concat!("../agents/", $name, ".tcl"))
            ),
        }
    };
}

pub const BUILT_IN: &[ServiceAgent] =
    &[tcl_service!("groups"), tcl_service!("mail"), tcl_service!("yellow-pages")];
