//! The Kubernetes API as a place that holds objects. `live` has the client that speaks to a real one.

use serde_json::Value;

use crate::config::objects::json;
use crate::error::Error;
use crate::mask;
use crate::model::{ObjectKind, ObjectName, in_url};
use crate::x509::{Certificate, Host};

/// kubectl's.
const PAGE_SIZE: u32 = 500;
/// For the kinds of which one object may hold a megabyte.
const SMALL_PAGE_SIZE: u32 = 100;
const MAX_RESTARTS: usize = 3;
/// A write is refused if a controller wrote in between.
const MAX_WRITE_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "only a real client sends them")
)]
pub(crate) enum Request<'a> {
    Get,
    /// Of a list. Each object's content, such as a Secret's data, stays on the API server.
    GetMetadata,
    Create(&'a Value),
    /// The server refuses with 409 if the object has changed since it was read.
    Replace(&'a Value),
    Merge(&'a Value),
    Delete,
}

pub(crate) trait Api: Send + Sync {
    /// A read is tried again while the server is busy. A write is sent once.
    fn send(&self, url: &str, request: Request) -> Result<Value, ApiError>;

    /// The fingerprints of the CAs by which the server is verified.
    fn trusted(&self) -> Vec<String> {
        Vec::new()
    }

    /// The chain that a pod serves on a port to whoever asks for `host`.
    #[cfg_attr(
        not(feature = "live"),
        allow(dead_code, reason = "only a live check asks")
    )]
    fn served(
        &self,
        pod: &ObjectName,
        port: u16,
        host: &Host,
    ) -> Result<Vec<Certificate>, ApiError>;
}

/// Which objects to list.
#[derive(Clone)]
pub(crate) struct Query {
    /// Of the collection, such as `/api/v1/nodes`.
    pub url: String,
    selectors: String,
    page_size: u32,
    request: Request<'static>,
}

impl Query {
    pub fn at(url: impl Into<String>) -> Query {
        Query {
            url: url.into(),
            selectors: String::new(),
            page_size: PAGE_SIZE,
            request: Request::Get,
        }
    }

    /// An empty namespace stands for all.
    pub fn of(kind: ObjectKind, namespace: &str) -> Query {
        let mut query = Query::at(kind.collection_url(namespace));
        if matches!(
            kind,
            ObjectKind::Secret | ObjectKind::ConfigMap | ObjectKind::CustomResourceDefinition
        ) {
            query.page_size = SMALL_PAGE_SIZE;
        }
        query
    }

    pub fn with_fields(mut self, selector: &str) -> Query {
        self.selectors += &format!("&fieldSelector={}", in_url(selector));
        self
    }

    pub fn with_labels(mut self, selector: &str) -> Query {
        self.selectors += &format!("&labelSelector={}", in_url(selector));
        self
    }

    #[cfg(feature = "live")]
    pub fn metadata_only(mut self) -> Query {
        self.request = Request::GetMetadata;
        self
    }

    fn page(&self, token: &str) -> String {
        let mut url = format!("{}?limit={}{}", self.url, self.page_size, self.selectors);
        if !token.is_empty() {
            url += &format!("&continue={}", in_url(token));
        }
        url
    }
}

impl dyn Api + '_ {
    /// `None` if there is no such object.
    pub fn get(&self, url: &str) -> Result<Option<Value>, ApiError> {
        match self.send(url, Request::Get) {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Hands each object to `visit`, with its kind filled in. Each page is dropped before the next is read.
    ///
    /// If the server has forgotten a list and offers no way to go on, some objects come twice.
    pub fn list(&self, query: &Query, visit: &mut dyn FnMut(Value)) -> Result<(), ApiError> {
        let mut token = String::new();
        let mut restarts = 0;
        loop {
            let mut page = match self.send(&query.page(&token), query.request) {
                Err(ApiError::Expired { go_on }) if restarts < MAX_RESTARTS => {
                    restarts += usize::from(go_on.is_empty() || go_on == token);
                    token = go_on;
                    continue;
                }
                outcome => outcome?,
            };
            let kind = json::text(&page["kind"])
                .trim_end_matches("List")
                .to_string();
            if let Value::Array(items) = page["items"].take() {
                for mut item in items.into_iter().filter(Value::is_object) {
                    item["kind"] = kind.as_str().into();
                    item["apiVersion"] = page["apiVersion"].clone();
                    visit(item);
                }
            }
            token = json::text(&page["metadata"]["continue"]).into();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    /// Reads the object, lets `change` alter it, and writes it unless someone else has in between. If so, it starts
    /// again. An object that does not exist is left so.
    pub fn update(
        &self,
        object: &ObjectName,
        change: &mut dyn FnMut(&mut Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut attempts = 0;
        loop {
            let Some(old) = self
                .get(&object.url())
                .map_err(|error| error.about(object))?
            else {
                return Ok(());
            };
            let mut new = old.clone();
            change(&mut new)?;
            if new == old {
                return Ok(());
            }
            attempts += 1;
            match self.send(&object.url(), Request::Replace(&new)) {
                Err(ApiError::Status { code: 409, .. }) if attempts < MAX_WRITE_ATTEMPTS => {}
                outcome => return outcome.map(drop).map_err(|error| error.about(object)),
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "only a real client raises them")
)]
pub(crate) enum ApiError {
    #[error("{0}")]
    NoAnswer(String),
    /// Any status but success.
    #[error("{message}")]
    Status { code: u16, message: String },
    /// With the token that goes on with a newer list, if the server gives one.
    #[error("the API server forgets each list before it is read to its end")]
    Expired { go_on: String },
    /// The status was a success, and the body is cut short or is not a JSON object.
    #[error("{0}")]
    BadBody(String),
    /// The status was a success, from a server whose certificate failed verification.
    #[error("the API server's certificate is not trusted")]
    Untrusted,
}

impl ApiError {
    pub fn has_status(&self, wanted: u16) -> bool {
        matches!(self, ApiError::Status { code, .. } if *code == wanted)
    }

    pub fn is_not_found(&self) -> bool {
        self.has_status(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.has_status(403)
    }

    /// An admission webhook may quote the object that it refuses, so the words are masked.
    pub fn about(&self, what: impl std::fmt::Display) -> Error {
        Error::io(what, mask::log_line(&self.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use serde_json::json;

    use super::*;

    type Answer = Result<Value, ApiError>;

    /// Gives its answers in order, and notes each URL.
    struct Playback(Mutex<(Vec<Answer>, Vec<String>)>);

    impl Api for Playback {
        fn send(&self, url: &str, _: Request) -> Result<Value, ApiError> {
            let (answers, urls) = &mut *self.0.lock().unwrap();
            urls.push(url.into());
            answers.remove(0)
        }

        fn served(&self, _: &ObjectName, _: u16, _: &Host) -> Result<Vec<Certificate>, ApiError> {
            unreachable!()
        }
    }

    fn page(name: &str, token: &str) -> Result<Value, ApiError> {
        let items = [json!({"metadata": {"name": name}})];
        Ok(
            json!({"kind": "PodList", "apiVersion": "v1", "items": items, "metadata": {"continue": token}}),
        )
    }

    /// The names listed, and the query of each request.
    fn list(answers: Vec<Result<Value, ApiError>>) -> (Result<Vec<String>, ApiError>, Vec<String>) {
        let playback = Playback(Mutex::new((answers, Vec::new())));
        let api: &dyn Api = &playback;
        let mut names = Vec::new();
        let outcome = api.list(&Query::at("").with_labels("a=b"), &mut |pod| {
            assert_eq!(json::kind(&pod), Some(ObjectKind::Pod));
            names.push(json::name(&pod));
        });
        (outcome.map(|()| names), playback.0.into_inner().unwrap().1)
    }

    fn expired(go_on: &str) -> Result<Value, ApiError> {
        Err(ApiError::Expired {
            go_on: go_on.into(),
        })
    }

    #[test]
    fn a_list_goes_on_past_an_expired_token() {
        let (names, urls) = list(vec![page("a", "1+"), expired("2"), page("b", "")]);
        assert_eq!(names.unwrap(), ["a", "b"]);
        let first = "?limit=500&labelSelector=a%3Db";
        assert_eq!(
            urls,
            [
                first.into(),
                format!("{first}&continue=1%2B"),
                format!("{first}&continue=2")
            ]
        );
    }

    #[test]
    fn without_a_new_token_it_starts_again_and_not_for_ever() {
        let (names, _) = list(vec![page("a", "1"), expired(""), page("a", "")]);
        assert_eq!(names.unwrap(), ["a", "a"]);
        let (names, urls) = list((0..9).map(|_| expired("")).collect());
        assert!(names.is_err() && urls.len() == 4);
    }
}
