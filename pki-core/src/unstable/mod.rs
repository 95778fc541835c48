//! What only the demo, tests, benchmarks and fuzz targets need. It promises nothing.

mod sample;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use sample::{KUBELET_CLIENT, PKI, Sample};

use crate::x509::{Go, Host, Verifier};
use crate::{Certificate, Error, Sources, Time, Usage};

/// Makes each step of a change fail for which `fails` returns true.
pub fn inject_faults(sources: &mut Sources, fails: impl Fn() -> bool + Send + Sync + 'static) {
    let fails = Arc::new(fails);
    sources.handles.iter_mut().for_each(|handle| handle.fault = Some(fails.clone()));
}

/// Each host of an inventory, with its merged variables.
pub fn inventory(path: &Path) -> Result<BTreeMap<String, BTreeMap<String, String>>, Error> {
    Ok(crate::source::inventory_hosts(path)?.into_iter().map(|host| (host.name, host.variables)).collect())
}

/// What Go 1.`minor` says to a DER chain: nothing, or its first error.
pub fn go_verdict(
    chain: &[Vec<u8>],
    roots: &[Vec<u8>],
    usage: Usage,
    host: Option<&str>,
    now: Time,
    minor: u8,
) -> Result<(), String> {
    let go = Go(minor);
    let parse = |der: &Vec<u8>| {
        Certificate::parse(der).and_then(|cert| cert.refusal(go).map_or(Ok(cert.clone()), |why| Err(why.into())))
    };
    let chain = chain.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let roots: Vec<_> = roots.iter().filter_map(|der| parse(der).ok()).collect();
    Verifier { roots: &roots, usage, host: host.map(Host::parse).as_ref(), now, go }
        .decide(&chain)
        .map_err(|refusal| refusal.go_error)
}
