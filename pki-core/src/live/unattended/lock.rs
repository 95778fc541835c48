//! A lock across the cluster: one key in etcd, which lapses with its lease.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use etcd_client::{Client, Compare, CompareOp, PutOptions, Txn, TxnOp, TxnOpResponse};
use tower::BoxError;

use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd::with_client;
use crate::live::options::LiveOptions;

/// Kubernetes keeps to `/registry`.
const KEY: &str = "/kubepki/renewal-lock";
/// How long the lock outlasts a holder that has crashed.
const LEASE_SECONDS: i64 = 60;
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(2);

pub(super) struct ClusterLock<'a> {
    /// Members of one etcd cluster. Any of them may be away for a while.
    pub members: Vec<Dialler<'a>>,
    /// Shown to those who wait.
    pub holder: String,
}

enum Attempt {
    /// With the lease.
    Taken(i64),
    HeldBy(String),
}

impl ClusterLock<'_> {
    /// Runs `work` under the lock. The error says why that could not be taken within `limit`.
    pub fn hold<T>(
        &self,
        limit: Duration,
        options: &LiveOptions,
        work: impl FnOnce() -> T,
    ) -> Result<T, String> {
        let lease = self.acquire(limit, options)?;
        let (working, ended) = mpsc::channel::<()>();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(KEEP_ALIVE) == Err(RecvTimeoutError::Timeout) {
                    if let Err(why) = self
                        .ask(async |client| Ok(client.lease_keep_alive(lease).await.map(drop)?))
                    {
                        options.say(&format!("warning: the lock could not be renewed: {why}"));
                    }
                }
            });
            let outcome = work();
            drop(working);
            outcome
        });
        // If this fails, the lease lapses.
        let _ = self.ask(async |client| Ok(client.lease_revoke(lease).await?));
        Ok(outcome)
    }

    fn acquire(&self, limit: Duration, options: &LiveOptions) -> Result<i64, String> {
        let deadline = Instant::now() + limit;
        let mut announced = None;
        loop {
            let holder = match self.ask(async |client| self.attempt(client).await)? {
                Attempt::Taken(lease) => return Ok(lease),
                Attempt::HeldBy(holder) => holder,
            };
            if Instant::now() >= deadline {
                return Err(format!(
                    "{holder} still holds it after {} s",
                    limit.as_secs()
                ));
            }
            if announced.as_ref() != Some(&holder) {
                options.say(&format!("waiting for {holder}, which holds the lock"));
                announced = Some(holder);
            }
            std::thread::sleep(POLL);
        }
    }

    async fn attempt(&self, client: &mut Client) -> Result<Attempt, BoxError> {
        let lease = client.lease_grant(LEASE_SECONDS, None).await?.id();
        let put = TxnOp::put(
            KEY,
            &*self.holder,
            Some(PutOptions::new().with_lease(lease)),
        );
        let take_if_free = Txn::new()
            .when([Compare::create_revision(KEY, CompareOp::Equal, 0)])
            .and_then([put])
            .or_else([TxnOp::get(KEY, None)]);
        let reply = client.txn(take_if_free).await?;
        if reply.succeeded() {
            return Ok(Attempt::Taken(lease));
        }
        client.lease_revoke(lease).await?;
        let mut holder = String::new();
        if let Some(TxnOpResponse::Get(found)) = reply.op_responses().first() {
            holder.extend(
                found
                    .kvs()
                    .first()
                    .map(|pair| String::from_utf8_lossy(pair.value())),
            );
        }
        Ok(Attempt::HeldBy(holder))
    }

    /// The first answer of any member, or the last failure.
    fn ask<T>(
        &self,
        request: impl AsyncFn(&mut Client) -> Result<T, BoxError>,
    ) -> Result<T, String> {
        let mut outcome = Err("no etcd member serves".to_string());
        for member in &self.members {
            outcome = with_client(member, member.timeout, async |client| request(client).await);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
