//! Will this client certificate get into a server that trusts that CA file?
//!
//! Usage: `will_it_get_in CLIENT.pem CA.pem`

use pki_core::{Certificate, Time};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files: Vec<_> = std::env::args_os()
        .skip(1)
        .map(std::fs::read)
        .collect::<Result<_, _>>()?;
    let [client, trusted] = &files[..] else {
        return Err("give the client's certificate and the server's CA file".into());
    };
    match pki_core::verify_client(
        &Certificate::chain_from_pem(client)?,
        &Certificate::chain_from_pem(trusted)?,
        Time::now(),
    ) {
        Ok(()) => println!("yes"),
        Err(refusal) => println!("no, {}: the server will log \"{refusal}\"", refusal.rule),
    }
    Ok(())
}
