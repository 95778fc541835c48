//! An installer checks the files that it is about to write, while they are still in memory.

use pki_core::{CheckOptions, Error, IssueOptions, Snapshot, Sources, Time, Topology};

fn main() -> Result<(), Error> {
    let now = Time::now();
    let mut topology = Topology::default();
    topology.add_etcd_member("cp1", "10.0.0.11")?;

    // These stand for the installer's own files.
    let made = pki_core::issue_cluster(&Snapshot::default(), &topology, &IssueOptions::at(now))?;
    let files = made.changes().iter().filter_map(|change| {
        Some((
            &change.path,
            made.snapshot_after().expose_file("cp1", &change.path)?,
        ))
    });

    // The inventory has since given the node another address.
    let mut planned = Topology::default();
    planned.add_etcd_member("cp1", "10.0.0.12")?;
    let mut sources = Sources::new();
    sources.add_files("cp1", files);
    sources.set_topology(planned);

    for finding in pki_core::check(&sources.read()?, &CheckOptions::at(now))?.findings {
        println!(
            "{}[{}] {}: {}",
            finding.severity,
            finding.rule,
            finding.path.unwrap_or_default(),
            finding.message
        );
    }
    Ok(())
}
