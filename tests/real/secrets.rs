//! No private key reaches any output, in any encoding.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pki_core::{KeyAlgorithm, PrivateKey};

use crate::support::*;

/// What base64 makes of `secret`, at each of the three places where it may start.
fn in_base64(secret: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..3).map(|skip| {
        STANDARD
            .encode(&secret[skip..][..(secret.len() - skip) / 3 * 3])
            .into_bytes()
    })
}

/// Pieces of a key's secret numbers: raw, in hexadecimal, as a list, and in up to three layers of base64.
fn traces(pem: &str) -> Vec<Vec<u8>> {
    let body: String = pem
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .collect();
    let der = STANDARD.decode(body).unwrap();
    // Each lies within one line of the PEM block: the scalar of an ECDSA key; an RSA key's exponent and primes.
    let pieces = if der.len() < 200 {
        vec![&der[9..39]]
    } else {
        [7, 12, 15].map(|line| &der[line * 48..][..30]).into()
    };
    let mut found = Vec::new();
    for piece in pieces {
        let each = |write: fn(&u8) -> String, between| {
            piece
                .iter()
                .map(write)
                .collect::<Vec<_>>()
                .join(between)
                .into_bytes()
        };
        found.extend([
            each(|byte| format!("{byte:02x}"), ""),
            each(|byte| format!("{byte:02X}"), ""),
            each(|byte| format!("{byte:02x}"), ":"),
            each(u8::to_string, ","),
        ]);
        let mut layer = vec![piece.to_vec()];
        for _ in 0..4 {
            found.extend(layer.clone());
            layer = layer.iter().flat_map(|text| in_base64(text)).collect();
        }
    }
    found
}

fn keys_of(cluster: &Sample) -> Vec<String> {
    let files = cluster
        .nodes
        .values()
        .flat_map(|files| files.values())
        .map(|bytes| String::from_utf8_lossy(bytes));
    let unwrapped = files.map(|text| {
        text.split("client-key-data: ")
            .nth(1)
            .map_or(text.as_bytes().into(), |data| {
                STANDARD.decode(data.trim()).unwrap()
            })
    });
    unwrapped
        .filter_map(|pem| Some(PrivateKey::from_pem(&pem).ok()?.expose_pem()))
        .collect()
}

#[test]
fn no_output_error_log_or_bundle_holds_a_key() {
    let mut cluster = kubeadm(2, 1);
    let rsa = PrivateKey::generate(KeyAlgorithm::Rsa2048)
        .unwrap()
        .expose_pem();
    let keys = [keys_of(&cluster), vec![rsa.clone()]].concat();
    // Keys where they do not belong are the likeliest to be quoted.
    let admin = cluster.text("cp2", "/etc/kubernetes/admin.conf");
    cluster.put("cp1", &pki("apiserver.crt"), rsa.clone());
    cluster.put("cp1", &pki("etcd/peer.key"), &rsa[..1200]);
    cluster.put("cp2", &pki("sa.key"), rsa.clone());
    cluster.put(
        "cp2",
        "/etc/kubernetes/admin.conf",
        admin.replace("client-key-data: ", "client-key-data: [*"),
    );
    cluster.put("cp2", "/etc/kubernetes/manifests/key.yaml", rsa.clone());
    let folder = Folder::of(&cluster);
    folder.write("key", &rsa);
    folder.write("conf", &admin);
    folder.write("requests/a.csr", &rsa);
    let lines = [
        rsa.replace('\n', "\\n"),
        rsa.replace('\n', " "),
        STANDARD.encode(&rsa),
        admin.replace('\n', "\\n"),
    ];
    folder.write(
        "log",
        lines
            .map(|secret| {
                format!("error: {secret} tls: private key does not match public key {secret}\n")
            })
            .concat()
            + &rsa,
    );

    let reports = [
        "text",
        "json",
        "html",
        "markdown",
        "dot",
        "prometheus",
        "sarif",
        "junit",
    ]
    .map(|format| format!("check nodes -v --format {format}"));
    let commands = [
        "list nodes",
        "inspect key conf nodes/cp1/etc/kubernetes/pki/*.*",
        "explain log key conf --cluster nodes",
        "repair nodes",
        "repair nodes --apply",
        "renew nodes --new-keys",
        "rotate-ca nodes --compromised",
        "issue nodes --node w2 --address 10.88.0.22 --role worker",
        "history nodes",
        "rollback nodes",
    ];
    let misuses = [
        "check",
        "check nodes --config",
        "check nodes --kubeadm-config",
        "check --limit none -i",
        "csr",
        "apply",
        "probe --timeout 1ms --cert none --context none --kubeconfig",
    ];
    let mut script: Vec<_> = reports.into();
    script.extend(
        [
            "collect nodes -o bundle.tar.gz; tar xzOf bundle.tar.gz",
            "sign requests nodes",
        ]
        .map(String::from),
    );
    script.extend(
        commands.iter().flat_map(|command| {
            ["text", "json"].map(|format| format!("{command} --format {format}"))
        }),
    );
    script.extend(misuses.iter().flat_map(|command| {
        ["key", "conf"].map(|file| {
            format!(
                "{command} {file} {}",
                if *command == "apply" { "nodes" } else { "" }
            )
        })
    }));

    let traces: Vec<_> = keys.iter().flat_map(|key| traces(key)).collect();
    let searcher = aho_corasick::AhoCorasick::new(&traces).unwrap();
    let holds_key = |line: &str| {
        folder.run(&format!("{{ {line}; }} >output 2>&1"));
        let output = std::fs::read(folder.path("output")).unwrap();
        assert!(
            output.len() > 20 && !folder.read("output").contains("Usage:"),
            "{line}"
        );
        searcher.is_match(&output)
            || searcher.is_match(
                &output
                    .split(u8::is_ascii_whitespace)
                    .collect::<Vec<_>>()
                    .concat(),
            )
    };
    script.iter().for_each(|command| {
        assert!(
            !holds_key(&format!("kubepki {command}")),
            "{command}: {}",
            folder.read("output")
        )
    });
    // The search does find what is there.
    assert!(keys.len() > 30);
    for leak in [
        "cat key",
        "cat conf",
        "base64 conf",
        "openssl rsa -in key -outform der",
        "openssl rsa -in key -noout -text",
        "cat nodes/cp2/var/lib/kubepki/history/*",
    ] {
        assert!(holds_key(leak), "{leak}");
    }
}
