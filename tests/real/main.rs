//! Tests that need root, real servers or installed programs, or that are slow.
//! `scripts/test` installs the programs and runs these. A missing program fails a test; it never skips one.

// Public, so that the helpers which only the other target uses are not dead code here.
#[path = "../support/mod.rs"]
pub mod support;

mod bundle;
mod company_ca;
mod escalation;
mod etcd;
pub mod fixes;
mod fleet;
mod formats;
mod go;
mod handshakes;
mod holders;
mod installers;
mod kills;
mod kubeadm;
mod kubernetes;
mod library;
mod limits;
mod members;
mod objects;
mod openssl;
mod permissions;
mod readdress;
mod repair;
mod restarts;
mod running;
mod secrets;
mod slips;
mod ssh;
mod survival;
mod transaction;
mod unattended;
mod workloads;
