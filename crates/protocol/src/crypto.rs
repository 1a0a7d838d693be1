//! Keys, signatures and encryption.

pub(crate) mod keys;
pub(crate) mod seal;
pub(crate) mod sealed_packet;
