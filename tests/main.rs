//! End-to-end tests of the `kubepki` binary. `scripts/test` installs the programs that they run.

mod bundle;
mod check;
mod configuration;
mod etcd;
mod explain;
mod fleet;
mod formats;
mod go;
mod guard;
mod handshakes;
mod holders;
mod installers;
mod issue;
mod kubernetes;
mod library;
mod limits;
mod membership;
mod repair;
mod restarts;
mod secrets;
mod slips;
mod ssh;
mod support;
mod survival;
mod transaction;
