//! Probes of listeners on loopback that misbehave.

use std::io::Write;
use std::net::TcpListener;

use crate::support::*;

#[test]
fn servers_that_stall_trickle_or_babble_get_a_verdict() {
    type Behaviour = fn(&mut std::net::TcpStream) -> std::io::Result<()>;
    let trickle: Behaviour = |stream| {
        stream.write_all(b"\x16\x03\x03\x30\x00")?;
        (0..600).try_for_each(|_| {
            stream
                .write_all(b"\x02")
                .map(|()| std::thread::sleep(std::time::Duration::from_millis(50)))
        })
    };
    let cases: [(Behaviour, &str); 5] = [
        (
            |stream| std::io::copy(stream, &mut std::io::sink()).map(drop),
            "then silent",
        ),
        (trickle, "too slow"),
        (
            |stream| stream.write_all(b"SSH-2.0-nothing\r\n"),
            "not of this protocol",
        ),
        (
            |stream| stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"),
            "plain HTTP",
        ),
        (|_| Ok(()), "a balancer that has no backend"),
    ];
    for (behave, words) in cases {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept()?;
            std::io::Read::read(&mut stream, &mut [0; 4096]).and_then(|_| behave(&mut stream))
        });
        Folder::empty()
            .run(&format!(
                "kubepki probe https://{address} --timeout 2s --connections 1"
            ))
            .exits(1)
            .says(words);
    }
}
