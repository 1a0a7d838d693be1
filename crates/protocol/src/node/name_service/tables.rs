//! The stored tables of the `name_service` component.

use super::NameHolder;
use crate::store::Table;
use crate::wire::codec;
use crate::{Name, RecordKind};

pub(in crate::node) struct NameServiceTables {
    /// The cached responses of the name server.
    pub known_names: Table<Name, NameHolder>,
    /// The hashes of the tokens with which KQML clients take names here.
    pub tokens: Table<Name, codec::Digest>,
}

impl Default for NameServiceTables {
    fn default() -> Self {
        Self {
            known_names: Table::new(RecordKind::KnownName),
            tokens: Table::new(RecordKind::Token),
        }
    }
}
