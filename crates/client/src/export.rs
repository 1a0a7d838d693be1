//! Exports the name server's record of a name as files.

use serde_json::json;
use wayfare_control::{Export, NameView};

/// Returns the name and contents of each file of an export.
pub fn build_export_files(
    Export { entry, language, image, mail }: Export,
) -> [(&'static str, Vec<u8>); 5] {
    let NameView { name, agent, owner, host, active, .. } = entry;
    let infos = json!({"name": name, "agent": agent, "owner": owner, "language": language});
    let mbox: String = mail.iter().map(|message| format!("{}\n", json!(message))).collect();
    [
        ("url", format!("wayfare://{host}/{name}\n").into()),
        ("active", format!("{active}\n").into()),
        ("infos", format!("{infos}\n").into()),
        ("mbox", mbox.into()),
        ("knowledge", image),
    ]
}
