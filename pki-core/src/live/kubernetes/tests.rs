//! The client against a listener on loopback that plays back canned responses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::client::KubeClient;
use crate::config::url::Url;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::socket::Via;
use crate::store::api::{Api, ApiError, Query, Request};

fn response(status: u16, body: &Value) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Answers one connection with each response. The thread returns the requests.
fn serve(
    patience: Duration,
    responses: Vec<String>,
) -> (KubeClient<'static>, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = Url::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let server = thread::spawn(move || {
        let mut requests = Vec::new();
        for response in responses {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            requests.push(read_request(&mut stream));
            stream.get_mut().write_all(response.as_bytes()).unwrap();
        }
        requests
    });
    let dialler = Dialler::new(Via::Here, url, Duration::from_secs(30));
    (KubeClient::from_dialler(dialler, patience).unwrap(), server)
}

fn read_request(stream: &mut impl BufRead) -> String {
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut request).unwrap(), 0);
    }
    let length = request
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let length = length.unwrap_or("0").parse().unwrap();
    stream.take(length).read_to_string(&mut request).unwrap();
    request
}

#[test]
fn a_list_goes_on_with_the_token_that_a_410_offers() {
    let pages = vec![
        response(
            200,
            &json!({"items": [{}, {}], "metadata": {"continue": "old"}}),
        ),
        response(
            410,
            &json!({"kind": "Status", "metadata": {"continue": "new"}}),
        ),
        response(200, &json!({"items": [{}], "metadata": {"continue": ""}})),
    ];
    let (client, server) = serve(Duration::ZERO, pages);
    let mut count = 0;
    client
        .api()
        .list(&Query::at("/api/v1/nodes").metadata_only(), &mut |_| {
            count += 1
        })
        .unwrap();
    assert_eq!(count, 3);
    let last = &server.join().unwrap()[2];
    assert!(
        last.contains("continue=new HTTP/1.1") && last.contains("as=PartialObjectMetadataList"),
        "{last}"
    );
}

#[test]
fn a_read_waits_for_a_busy_server_and_not_for_one_that_refuses() {
    let responses = vec![
        response(429, &json!({})),
        response(200, &json!({"kind": "Node"})),
        response(403, &json!({"kind": "Status", "message": "not yours"})),
    ];
    let (client, _) = serve(Duration::from_secs(60), responses);
    assert_eq!(client.send("/a", Request::Get), Ok(json!({"kind": "Node"})));
    let refusal = client.send("/a", Request::Get).unwrap_err();
    assert!(refusal.is_denied());
    assert_eq!(refusal.to_string(), "not yours");
}

#[test]
fn a_silent_server_is_asked_again_for_a_read_and_not_for_a_write() {
    let silence = String::new;
    let responses = vec![silence(), response(200, &json!({"kind": "Node"}))];
    let (client, _) = serve(Duration::from_secs(60), responses);
    assert_eq!(client.send("/a", Request::Get), Ok(json!({"kind": "Node"})));

    // The write may have been made. If it were sent again, it would succeed.
    let responses = vec![silence(), response(200, &json!({}))];
    let (client, _) = serve(Duration::from_secs(60), responses);
    let outcome = client.send("/a", Request::Replace(&json!({})));
    assert!(matches!(outcome, Err(ApiError::NoAnswer(_))));
}

#[test]
fn a_broken_answer_is_never_an_empty_list() {
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{}".to_string();
    let responses = vec![cut_short, response(200, &json!("text")), String::new()];
    let (client, _) = serve(Duration::ZERO, responses);
    let list = || client.api().list(&Query::at("/api/v1/pods"), &mut |_| {});
    assert!(matches!(list(), Err(ApiError::BadBody(_))));
    assert!(matches!(list(), Err(ApiError::BadBody(_))));
    assert!(matches!(list(), Err(ApiError::NoAnswer(_))));
}

#[test]
fn a_write_is_sent_once() {
    let (client, server) = serve(Duration::from_secs(60), vec![response(503, &json!({}))]);
    let outcome = client.send("/a", Request::Replace(&json!({"data": {}})));
    assert!(matches!(outcome, Err(ApiError::Status { code: 503, .. })));
    let request = &server.join().unwrap()[0];
    assert!(request.starts_with("PUT /a HTTP/1.1"), "{request}");
    assert!(request.ends_with(r#"{"data":{}}"#), "{request}");
}
