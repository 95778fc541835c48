//! Reads every file of a folder of nodes, and verifies each distinct certificate's signature once, on all cores.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rayon::prelude::*;
use x509_parser::prelude::{FromDer, X509Certificate};

fn certificates(text: &str) -> Vec<Vec<u8>> {
    let blocks = text
        .split("-----BEGIN CERTIFICATE-----")
        .skip(1)
        .filter_map(|rest| rest.split('-').next());
    let embedded = text
        .split("-data: ")
        .skip(1)
        .filter_map(|rest| STANDARD.decode(rest.lines().next()?).ok());
    let embedded = embedded.flat_map(|pem| certificates(&String::from_utf8_lossy(&pem)));
    blocks
        .filter_map(|body| STANDARD.decode(body.replace('\n', "")).ok())
        .chain(embedded)
        .collect()
}

fn walk(folder: &Path, found: &mut Vec<Vec<u8>>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => walk(&entry.path(), found),
            Ok(kind) if kind.is_file() => found.extend(certificates(
                &fs::read_to_string(entry.path()).unwrap_or_default(),
            )),
            _ => {}
        }
    }
}

fn is_signed_by(cert: &X509Certificate, ca: &X509Certificate) -> bool {
    let key = &ca.public_key().subject_public_key.data;
    let algorithm: &dyn VerificationAlgorithm = if key.len() == 65 {
        &ECDSA_P256_SHA256_ASN1
    } else {
        &RSA_PKCS1_2048_8192_SHA256
    };
    cert.issuer().as_raw() == ca.subject().as_raw()
        && UnparsedPublicKey::new(algorithm, key)
            .verify(cert.tbs_certificate.as_ref(), &cert.signature_value.data)
            .is_ok()
}

fn main() -> std::io::Result<()> {
    let nodes: Vec<_> = fs::read_dir(std::env::args_os().nth(1).unwrap_or_default())?
        .flatten()
        .collect();
    let of_node = |node: &fs::DirEntry| {
        let mut found = Vec::new();
        walk(&node.path(), &mut found);
        found
    };
    let distinct: HashSet<_> = nodes.par_iter().flat_map_iter(of_node).collect();
    let parsed: Vec<_> = distinct
        .par_iter()
        .filter_map(|der| Some(X509Certificate::from_der(der).ok()?.1))
        .collect();
    let cas: Vec<_> = parsed.iter().filter(|cert| cert.is_ca()).collect();
    let verified = parsed
        .par_iter()
        .filter(|cert| cas.iter().any(|ca| is_signed_by(cert, ca)))
        .count();
    println!(
        "{verified} of {} distinct certificates verified",
        distinct.len()
    );
    Ok(())
}
