//! The tables of jobs. A job is kept for as long as its log, so that it can be retried.

use std::borrow::Cow;
use std::collections::HashMap;

use rusqlite::{Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wayfare_control::Launch;
use wayfare_protocol::AgentId;

use super::encryption::RowCipher;
use super::{Changes, Result, Store, StoreError};

/// `launch` holds the script and is written once. `job` is small, and changes as copies start and end.
pub(super) const JOB_TABLES_SQL: &str = "CREATE TABLE IF NOT EXISTS jobs
    (agent TEXT PRIMARY KEY, job BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS job_launches (agent TEXT PRIMARY KEY, launch BLOB NOT NULL)";

#[derive(Debug)]
pub(super) enum JobChange {
    Launch(AgentId, Vec<u8>),
    Job(AgentId, Vec<u8>),
}

impl Changes {
    pub fn record_job_launch(&mut self, id: &AgentId, encoded: Vec<u8>) {
        self.bytes += encoded.len();
        self.jobs.push(JobChange::Launch(id.clone(), encoded));
    }

    pub fn record_job(&mut self, id: &AgentId, job: &impl Serialize) {
        self.jobs.push(JobChange::Job(id.clone(), crate::util::encode(job)));
    }
}

impl Store {
    /// Returns all jobs. A job with a corrupt row is omitted, and then fails like any agent without
    /// a state.
    pub fn load_jobs<Job: DeserializeOwned>(&self) -> Result<HashMap<AgentId, Job>> {
        if self.is_uninitialized() {
            return Ok(HashMap::new());
        }
        let mut query = self.db.prepare("SELECT agent, job FROM jobs")?;
        let mut jobs = HashMap::new();
        for row in query.query_map([], |row| row.try_into())? {
            let (id, job): (String, Vec<u8>) = row?;
            jobs.extend(id.parse::<AgentId>().ok().zip(rmp_serde::from_slice::<Job>(&job).ok()));
        }
        Ok(jobs)
    }

    pub fn read_job_launch(&self, id: &AgentId) -> Result<Launch> {
        let mut query = self.db.prepare("SELECT launch FROM job_launches WHERE agent = ?1")?;
        let launch: Vec<u8> = query.query_row([id.to_string()], |row| row.get(0))?;
        rmp_serde::from_slice(&self.cipher.decrypt_row(launch)?).map_err(|_| StoreError::Damaged)
    }
}

pub(super) fn write_job_changes(
    transaction: &Transaction<'_>,
    cipher: &RowCipher,
    changes: &Changes,
) -> rusqlite::Result<()> {
    for change in &changes.jobs {
        let (statement, id, bytes) = match change {
            JobChange::Launch(id, bytes) => {
                ("REPLACE INTO job_launches VALUES (?1, ?2)", id, cipher.encrypt_row(bytes))
            }
            JobChange::Job(id, bytes) => {
                ("REPLACE INTO jobs VALUES (?1, ?2)", id, Cow::from(bytes))
            }
        };
        transaction.prepare_cached(statement)?.execute(params![id.to_string(), &*bytes])?;
    }
    for id in &changes.deleted_logs {
        transaction.execute("DELETE FROM jobs WHERE agent = ?1", [id.to_string()])?;
        transaction.execute("DELETE FROM job_launches WHERE agent = ?1", [id.to_string()])?;
    }
    Ok(())
}
