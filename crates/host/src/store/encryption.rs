//! Encrypts agent states and job launches, which hold the user's environment.
//!
//! The keys are derived from `host.key`, so the database, its WAL and its backups reveal nothing
//! of these rows without that file. An encrypted row is:
//!
//! | Bytes | Contents |
//! |---|---|
//! | 1 | [`MARKER`] |
//! | 1 | The index of the host key. Rotation appends a key, so older rows stay readable |
//! | 16 | A random salt, from which the row's own AES-256-GCM key is derived |
//! | any | The ciphertext |
//! | 16 | The authentication tag |

use std::borrow::Cow;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rusqlite::{Transaction, params};

use super::{FORMAT_VERSION, Result, Store, StoreError, compute_checksum};

/// MessagePack never uses this byte, so no plaintext row starts with it.
const MARKER: u8 = 0xC1;
const SALT_LENGTH: usize = 16;
const HEADER_LENGTH: usize = 2 + SALT_LENGTH;
const TAG_LENGTH: usize = 16;
/// The format of release 0.1.0, which reads only plaintext rows.
pub(super) const PLAINTEXT_FORMAT: u32 = 1;
/// The table, the column, and whether the table has a `checksum` column.
const ENCRYPTED_COLUMNS: [(&str, &str, bool); 3] =
    [("states", "bytes", true), ("set_aside", "bytes", false), ("job_launches", "launch", false)];

#[derive(Clone, Default)]
pub(super) struct RowCipher {
    /// One for each host key. There are none for a store in memory.
    keys: Arc<[[u8; 32]]>,
    /// Off while the store has [`PLAINTEXT_FORMAT`].
    encrypts_writes: bool,
}

impl RowCipher {
    /// Returns the bytes to store for `plaintext`.
    pub fn encrypt_row<'a>(&self, plaintext: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(key) = self.keys.last().filter(|_| self.encrypts_writes) else {
            return Cow::Borrowed(plaintext);
        };
        let key_index = u8::try_from(self.keys.len() - 1).expect("rotations are limited to 100");
        let mut row = Vec::with_capacity(HEADER_LENGTH + plaintext.len() + TAG_LENGTH);
        row.extend([MARKER, key_index]);
        row.extend_from_slice(&crate::util::generate_random_bytes()[..SALT_LENGTH]);
        let (row_key, nonce) = derive_row_key(key, &row);
        row.extend_from_slice(plaintext);
        let body = &mut row[HEADER_LENGTH..];
        let tag = row_key.seal_in_place_separate_tag(nonce, Aad::empty(), body);
        row.extend_from_slice(tag.expect("a row is within the cipher's length limit").as_ref());
        Cow::Owned(row)
    }

    /// Reverses [`Self::encrypt_row`]. A plaintext row is returned unchanged.
    pub fn decrypt_row(&self, mut row: Vec<u8>) -> Result<Vec<u8>> {
        if !is_encrypted(&row) {
            return Ok(row);
        }
        let header = row.get(..HEADER_LENGTH).ok_or(StoreError::Damaged)?;
        let key = self.keys.get(usize::from(header[1])).ok_or(StoreError::Damaged)?;
        let (row_key, nonce) = derive_row_key(key, header);
        let plaintext = row_key.open_within(nonce, Aad::empty(), &mut row, HEADER_LENGTH..);
        let length = plaintext.map_err(|_| StoreError::Damaged)?.len();
        row.truncate(length);
        Ok(row)
    }
}

/// Each derived key encrypts one row, so the nonce can be constant.
fn derive_row_key(key: &[u8; 32], header: &[u8]) -> (LessSafeKey, Nonce) {
    let row_key = UnboundKey::new(&AES_256_GCM, blake3::keyed_hash(key, header).as_bytes());
    let row_key = LessSafeKey::new(row_key.expect("the key has 32 bytes"));
    (row_key, Nonce::assume_unique_for_key([0; NONCE_LEN]))
}

fn is_encrypted(row: &[u8]) -> bool {
    row.first() == Some(&MARKER)
}

/// Returns the `checksum` column for a row of `states`. An encrypted row has its tag instead.
pub(super) fn compute_row_checksum(row: &[u8]) -> i64 {
    if is_encrypted(row) { 0 } else { compute_checksum(row) }
}

impl Store {
    /// Derives the row keys from `read_host_keys`, of which the last is in use.
    pub fn set_host_keys(&mut self, host_keys: &[[u8; 32]]) -> Result<()> {
        let format: u32 = self.db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let keys = host_keys.iter().map(|key| blake3::derive_key("wayfare store rows 1", key));
        self.cipher =
            RowCipher { keys: keys.collect(), encrypts_writes: format != PLAINTEXT_FORMAT };
        Ok(())
    }

    /// Migrates a store from [`PLAINTEXT_FORMAT`] in one transaction. Release 0.1.0 refuses it
    /// afterwards. On a full disk the migration is left for the next start.
    pub fn encrypt_plaintext_rows(&mut self) -> Result<()> {
        if self.cipher.encrypts_writes {
            return Ok(());
        }
        let cipher = RowCipher { encrypts_writes: true, ..self.cipher.clone() };
        let mut size = 0;
        for (table, column, _) in ENCRYPTED_COLUMNS {
            let query = format!("SELECT ifnull(sum(length({column})), 0) FROM {table}");
            size += self.db.query_row(&query, [], |row| row.get::<_, i64>(0))? as usize;
        }
        let migrate = |transaction: &Transaction<'_>| {
            for column in ENCRYPTED_COLUMNS {
                encrypt_column(transaction, &cipher, column)?;
            }
            Ok(transaction.pragma_update(None, "user_version", FORMAT_VERSION)?)
        };
        // The WAL takes the new pages and the zeroed old ones.
        match self.check_space(2 * size).and_then(|()| self.run_transaction(2 * size, migrate)) {
            Err(error) if error.is_disk_full() || matches!(error, StoreError::NoSpace { .. }) => {
                tracing::warn!("the store stays unencrypted until the next start: {error}");
                return Ok(());
            }
            result => result?,
        }
        self.cipher = cipher;
        // The replaced pages are still in the database file.
        self.reclaim_at_start();
        Ok(())
    }
}

fn encrypt_column(
    transaction: &Transaction<'_>,
    cipher: &RowCipher,
    (table, column, has_checksum): (&str, &str, bool),
) -> Result<()> {
    let row_ids: Vec<i64> = transaction
        .prepare(&format!("SELECT rowid FROM {table}"))?
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let select = format!("SELECT CAST({column} AS BLOB) FROM {table} WHERE rowid = ?1");
    let update = format!("UPDATE {table} SET {column} = ?2 WHERE rowid = ?1");
    // A damaged row gets a checksum other than 0, so that it is still detected.
    let update_checksum = format!("UPDATE {table} SET checksum = checksum != ?2 WHERE rowid = ?1");
    for row_id in row_ids {
        let plaintext: Vec<u8> = transaction.query_row(&select, [row_id], |row| row.get(0))?;
        transaction.execute(&update, params![row_id, &*cipher.encrypt_row(&plaintext)])?;
        if has_checksum {
            transaction.execute(&update_checksum, [row_id, compute_checksum(&plaintext)])?;
        }
    }
    Ok(())
}
