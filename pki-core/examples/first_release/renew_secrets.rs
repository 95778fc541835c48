//! A controller renews the certificates of Kubernetes Secrets, with a CA key that stays in a KMS.

use pki_core::{
    Authority, Certificate, Error, KeyAlgorithm, PrivateKey, SignatureScheme, Signer, Template,
    Time, Usage,
};

/// A real one would call the KMS, and block on its answer.
struct Kms(PrivateKey);

impl Signer for Kms {
    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.sign(scheme, message)
    }
}

/// The new `tls.crt`, if the old one ends within 30 days. `tls.key` stays as it is.
fn renewed(ca: &Authority, tls_crt: &[u8], now: Time) -> Result<Option<Vec<u8>>, Error> {
    let mut chain = Certificate::chain_from_pem(tls_crt)?;
    if chain[0].not_after() > now.plus_days(30) {
        return Ok(None);
    }
    chain[0] = ca.renew(&chain[0], now, 90)?;
    Ok(Some(
        chain
            .iter()
            .map(Certificate::to_pem)
            .collect::<String>()
            .into_bytes(),
    ))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // These stand for the data of the Secrets.
    let (now, ca_key) = (Time::now(), PrivateKey::generate(KeyAlgorithm::EcdsaP256)?);
    let root =
        Authority::self_signed(&Template::new("example-ca", &[], now, 3650), ca_key.clone())?;
    let ca_crt = root.certificate().to_pem().into_bytes();
    let ca = Authority::new(Certificate::chain_from_pem(&ca_crt)?.remove(0), Kms(ca_key));

    for (name, days) in [("soon", 10), ("later", 200)] {
        let template = Template::new(name, &[], now, days)
            .with_name("example.svc")
            .with_usage(Usage::Server);
        let tls_crt = root
            .issue(
                &template,
                PrivateKey::generate(KeyAlgorithm::EcdsaP256)?.public_key(),
            )?
            .to_pem()
            .into_bytes();
        let ca = ca.clone();
        match tokio::task::spawn_blocking(move || renewed(&ca, &tls_crt, now)).await?? {
            Some(bytes) => println!(
                "{name}: renewed until {}",
                Certificate::chain_from_pem(&bytes)?[0].not_after()
            ),
            None => println!("{name}: not due"),
        }
    }
    Ok(())
}
