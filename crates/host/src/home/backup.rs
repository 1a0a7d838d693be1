//! Backups of a host's identity: its keys, configuration and membership records.
//!
//! Agents and mail are excluded, since a restored store would rerun agents that have since
//! migrated.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wayfare_protocol::Node;

use super::{
    CONFIG_FILE, CONTROL_KEY, Config, HOST_KEY, Home, HomeError, POLICY_FILE, StartError,
    build_node_config, port, wrap_io_error,
};
use crate::store::{Changes, Store};

/// A backup is this line, a checksum, and then a [`Backup`].
const BACKUP_HEADER: &[u8] = b"wayfare backup 1\n";
const FILES: [&str; 4] = [HOST_KEY, POLICY_FILE, port::LINKS.file, CONFIG_FILE];

#[derive(Serialize, Deserialize)]
struct Backup {
    files: BTreeMap<String, ByteBuf>,
    membership: ByteBuf,
}

impl Backup {
    fn decode(bytes: &[u8]) -> Option<(Self, Config)> {
        let (checksum, body) = bytes.strip_prefix(BACKUP_HEADER)?.split_first_chunk::<32>()?;
        (blake3::hash(body) == *checksum).then_some(())?;
        let backup: Self = rmp_serde::from_slice(body).ok()?;
        let config = toml::from_slice(backup.files.get(CONFIG_FILE)?).ok()?;
        Some((backup, config))
    }
}

impl Home {
    /// Returns a backup, which contains this host's secret keys. `membership` is the host's
    /// response to [`NetworkCommand::Membership`](wayfare_control::NetworkCommand::Membership).
    pub fn create_backup(&self, membership: Vec<u8>) -> Result<Vec<u8>, HomeError> {
        let mut files = BTreeMap::new();
        for name in FILES {
            match fs::read(self.get_path(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => {
                    _ = files.insert(
                        name.into(),
                        read.map_err(wrap_io_error(&self.get_path(name)))?.into(),
                    )
                }
            }
        }
        let body = crate::util::encode(&Backup { files, membership: membership.into() });
        Ok([BACKUP_HEADER, blake3::hash(&body).as_bytes(), &body].concat())
    }

    /// Restores the backup in `bytes` into this home. As in `init`, the configuration is written
    /// last.
    pub fn restore_backup(&self, bytes: &[u8]) -> Result<Config, StartError> {
        let (backup, config) = Backup::decode(bytes).ok_or(HomeError::Backup)?;
        self.create_directory()?;
        let restore_file =
            |name| backup.files.get(name).map_or(Ok(()), |bytes| self.write_file(name, bytes));
        FILES.into_iter().filter(|&name| name != CONFIG_FILE).try_for_each(restore_file)?;
        self.write_file(CONTROL_KEY, &crate::util::generate_random_bytes())?;
        let (name, owner) = (config.name.clone(), config.owner.clone());
        let identity = build_node_config(
            name,
            owner,
            self.get_advertised_address(&config)?,
            self.read_host_keys()?,
        );
        let mut node = Node::open(identity, crate::util::get_current_time(), [])?;
        node.restore_membership(&backup.membership)?;
        let writes = node.take_batch().map(|batch| batch.writes).unwrap_or_default();
        Store::open(&self.get_store_path())
            .and_then(|mut store| store.commit(&writes, &Changes::default()))
            .map_err(|cause| StartError::Store { path: self.get_store_path(), cause })?;
        self.save_membership(&node.export_membership());
        restore_file(CONFIG_FILE)?;
        Ok(config)
    }
}

#[cfg(test)]
mod format_tests {
    use wayfare_format_check::Schema;

    #[test]
    fn released_names_are_kept() {
        Schema::default()
            .with_root::<super::Backup>("backup")
            .assert_compatible_with("tests/samples/0.1.0/backup.schema");
    }
}
