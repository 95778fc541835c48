//! Blame for a certificate that its verifier cannot chain, and for tokens: the odd one out is at fault.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::blame::Blame;
use super::census::{Domain, anchor};
use super::draft::{Amendment, Draft, Remedy};
use super::judge::Refusal;
use crate::Rule;
use crate::cluster::{Credential, FileUse, Link, Server};
use crate::config::path::file_name;
use crate::layout::Role;
use crate::text::{count, some_of};
use crate::x509::{Certificate, PublicKey};

fn labels(pool: &[Certificate]) -> String {
    some_of(pool.iter().map(Certificate::label))
}

impl Blame<'_> {
    pub(super) fn unchained(&self, link: &Link, refusal: &Refusal, verifier: &Arc<FileUse>) -> Vec<Draft> {
        let domain = Domain::of(link, refusal.side);
        let poll = self.census.poll(domain);
        let (chain, pool) = (refusal.credential.cert.certificates(), verifier.certificates());
        let accepts = |pool: &[Certificate]| anchor(pool, &chain).is_some();
        let supporters = poll.leader(accepts);
        let balance = poll.balance(accepts).then_with(|| {
            supporters.map_or(Ordering::Less, |party| poll.presenters(&party.pool).cmp(&poll.presenters(&pool)))
        });
        match (balance, supporters) {
            (Ordering::Greater, Some(party)) => {
                let nodes: BTreeSet<_> =
                    party.files.iter().map(|file| &self.cluster.machines[file.node].name).collect();
                let draft = self.odd_pool(verifier, domain, &party.pool, anchor(&party.pool, &chain));
                vec![draft.fact("as found on", some_of(nodes))]
            }
            (Ordering::Equal, Some(party)) => {
                vec![self.tie(verifier, &party.files[0]), self.tie(&party.files[0], verifier)]
            }
            _ => vec![
                self.orphaned_pool(verifier, domain, &chain).unwrap_or_else(|| self.odd_leaf(link, refusal, verifier)),
            ],
        }
    }

    fn odd_pool(
        &self,
        file: &Arc<FileUse>,
        domain: Domain,
        right: &[Certificate],
        lacking: Option<&Certificate>,
    ) -> Draft {
        let (own, name) = (file.certificates(), file_name(&file.path));
        let poll = self.census.poll(domain);
        if let Some(lacking) = lacking
            .filter(|_| own.iter().any(|ca| poll.accepts(ca) && right.iter().any(|other| other.is_same_authority(ca))))
        {
            let remedy = Remedy::Trust { file: file.clone(), pool: vec![lacking.clone()], keep: true };
            let draft = Draft::at(
                Rule::CaMismatch,
                "lacks-ca",
                file,
                format!("{name} lacks a CA that the rest of the cluster trusts"),
            );
            return draft.fact("holds", labels(&own)).fact("lacks", lacking.label()).healed_by(remedy);
        }
        let draft = Draft::at(
            Rule::CaMismatch,
            "foreign-ca",
            file,
            format!("{name} holds another CA than the rest of the cluster"),
        );
        let draft = draft
            .fact("holds", labels(&own))
            .fact("cluster uses", labels(right) + namesake_note(&own, right.iter().map(Certificate::subject)));
        Draft {
            foreign: own,
            ..draft.healed_by(Remedy::Trust { file: file.clone(), pool: right.to_vec(), keep: false })
        }
    }

    fn tie(&self, file: &FileUse, other: &FileUse) -> Draft {
        let other_node = &self.cluster.machines[other.node].name;
        let message =
            format!("{} holds another CA than {other_node}, and neither side has a majority", file_name(&file.path));
        let draft = Draft::at(Rule::CaMismatch, "tie", file, message).fact("holds", labels(&file.certificates()));
        let draft = draft.fact(
            "other side",
            format!("{} in {}", labels(&other.certificates()), self.cluster.locate(other.node, &other.path)),
        );
        Draft {
            foreign: file.certificates(),
            ..draft.advising("decide which node is right, then run `kubepki repair --trust NODE`")
        }
    }

    /// A CA file that signs nothing in use is at fault, even with nobody to outvote it.
    fn orphaned_pool(&self, file: &Arc<FileUse>, domain: Domain, chain: &[Certificate]) -> Option<Draft> {
        let pool = file.certificates();
        if self
            .census
            .polls()
            .values()
            .any(|poll| poll.credentials.values().any(|own| anchor(&pool, &own.cert.certificates()).is_some()))
        {
            return None;
        }
        let issuer = chain.last()?.issuer_name();
        let leaves = self.census.poll(domain).credentials.values().filter_map(|own| own.leaf());
        let are_several = leaves.filter(|leaf| leaf.issuer_name() == issuer).nth(1).is_some();
        let mut pools = self.census.polls().values().flat_map(|poll| &poll.parties);
        let known = pools.find_map(|party| anchor(&party.pool, chain));
        let has_key = pool.iter().any(|ca| self.census.key_for(ca.public_key()).is_some());
        let is_namesake = pool.iter().any(|ca| ca.subject_name() == issuer);
        match known {
            Some(right) if are_several && (is_namesake || !has_key) => {
                Some(self.odd_pool(file, domain, std::slice::from_ref(right), None))
            }
            None if are_several && !has_key => {
                let message =
                    format!("{} holds a CA that signed none of the certificates in use", file_name(&file.path));
                let draft = Draft::at(Rule::CaMismatch, "orphan", file, message)
                    .fact("holds", labels(&pool))
                    .fact("needed", issuer.to_string());
                Some(draft.advising("restore the CA's certificate from a backup or another node"))
            }
            _ => None,
        }
    }

    fn odd_leaf(&self, link: &Link, refusal: &Refusal, verifier: &FileUse) -> Draft {
        let credential = &refusal.credential;
        let (chain, pool) = (credential.cert.certificates(), verifier.certificates());
        let mut all = self.census.polls().values().flat_map(|poll| &poll.parties);
        let known = all.find_map(|party| Some((anchor(&party.pool, &chain)?, &party.files[0])));
        let issuer = chain.last().map(Certificate::issuer).unwrap_or_default();
        let issued_by = match known {
            Some((ca, file)) => format!("{}, the CA in {}", ca.label(), file.path),
            None => issuer.clone(),
        };
        let trusted = labels(&pool) + namesake_note(&pool, [issuer].into_iter());

        let is_cut = self.authorities().iter().any(|ca| {
            !ca.is_self_issued()
                && chain.last().is_some_and(|top| top.is_issued_by(ca))
                && anchor(&pool, std::slice::from_ref(ca)).is_some()
        });
        let (detail, what) = if is_cut {
            ("missing-intermediate", "without its intermediate CA")
        } else {
            ("foreign-issuer", "from another CA")
        };
        let message = format!("{} presents a certificate {what}", self.presenter(link, refusal.side));
        let draft = Draft::at(Rule::UnknownAuthority, detail, &credential.cert, message)
            .fact("issued by", issued_by)
            .fact("trusted", trusted);
        draft.healed_by(Remedy::Reissue(credential.clone(), Amendment::None))
    }

    /// Whether every verifier's majority trusts the CA that signed `credential`.
    pub(crate) fn vouches_for(&self, credential: &Credential, chain: &[Certificate]) -> bool {
        let mut polls =
            self.census.domains_of(credential).map(|(_, poll)| poll).filter(|poll| !poll.parties.is_empty()).peekable();
        let Some(top) = chain.last() else { return false };
        // An intermediate that the file leaves out still counts.
        let whole: Vec<_> =
            chain.iter().chain(self.authorities().iter().filter(|ca| top.is_issued_by(ca))).cloned().collect();
        if polls.peek().is_none() {
            let own = &self.cluster.machines[credential.cert.node].files;
            return own.iter().any(|file| file.is_pool() && anchor(&file.certificates(), &whole).is_some());
        }
        polls.all(|poll| poll.balance(|pool| anchor(pool, &whole).is_some()).is_ge())
    }

    /// The CA whose key this is. A leaf that merely calls itself a CA is none.
    pub(crate) fn ca_with_key(&self, key: &PublicKey) -> Option<&Certificate> {
        let ca = self.authorities().iter().find(|ca| ca.public_key() == key)?;
        let leaves = || self.cluster.credentials().filter(|own| own.role != Role::Ca).filter_map(|own| own.leaf());
        let is_trusted = self
            .cluster
            .files()
            .any(|file| file.is_pool() && file.material.certificates().any(|own| own.is_same_authority(ca)));
        let is_ca =
            is_trusted || leaves().all(|leaf| leaf != ca) || leaves().any(|leaf| leaf != ca && leaf.is_issued_by(ca));
        is_ca.then_some(ca)
    }

    /// Every CA certificate on any node, used or not.
    pub(crate) fn authorities(&self) -> &[Certificate] {
        self.authorities.get_or_init(|| {
            let mut found: Vec<Certificate> = Vec::new();
            for machine in &self.cluster.machines {
                let others =
                    machine.others.iter().filter_map(|path| self.cluster.snapshot.nodes[machine.index].file(path));
                let materials =
                    machine.files.iter().map(|file| &file.material).chain(others.map(|file| file.content.material()));
                // Each kubelet's self-made CA would only lengthen the list.
                for ca in materials
                    .flat_map(|material| material.certificates())
                    .filter(|cert| cert.is_ca() && !cert.subject().contains("-ca@"))
                {
                    if !found.contains(ca) {
                        found.push(ca.clone());
                    }
                }
            }
            found
        })
    }

    /// The keys that most nodes sign tokens with or accept, and whether another has as many votes.
    pub(crate) fn token_majority(&self) -> Vec<PublicKey> {
        let mut votes: HashMap<PublicKey, usize> = HashMap::new();
        for machine in &self.cluster.machines {
            let weight = if self.trusted == Some(machine.index) { 1000 } else { 1 };
            let signs: Vec<_> = machine
                .token_signers
                .iter()
                .filter_map(|signer| signer.token_key.as_ref())
                .filter(|file| self.census.has_vote(file))
                .flat_map(|file| file.public_keys())
                .collect();
            let accepts = machine
                .api
                .iter()
                .flat_map(|api| &api.server.token_keys)
                .filter(|file| self.census.has_vote(file))
                .flat_map(|file| file.public_keys());
            // A private key counts for more: its public half can be made from it, and not the reverse.
            for (keys, share) in [(signs, 3), (accepts.collect(), 2)] {
                keys.into_iter()
                    .collect::<std::collections::HashSet<_>>()
                    .into_iter()
                    .for_each(|key| *votes.entry(key).or_default() += share * weight);
            }
        }
        let most = votes.values().copied().max();
        let mut leaders: Vec<_> =
            votes.into_iter().filter(|(_, count)| Some(*count) == most).map(|(key, _)| key).collect();
        leaders.sort_by(|a, b| a.der().cmp(b.der()));
        leaders
    }

    pub(super) fn token(&self, signer: &Arc<FileUse>, server: &Server) -> Vec<Draft> {
        let leaders = self.token_majority();
        let (own, verifier) = (signer.public_keys(), &server.token_keys[0]);
        let logging = |draft: Draft| {
            draft.logging("Unauthorized", "invalid bearer token, square/go-jose: error in cryptographic primitive")
        };
        let [right] = &leaders[..] else {
            let message = format!(
                "{} is one of {} in use, and none has a majority",
                file_name(&signer.path),
                count(leaders.len(), "service-account key")
            );
            let draft = Draft::at(Rule::SaKeyMismatch, "tie", signer, message).fact("holds", some_of(&own));
            return vec![logging(draft.advising("decide which node is right, then run `kubepki repair --trust NODE`"))];
        };
        let odd = |file: &Arc<FileUse>, detail, message: &str| {
            let draft = Draft::at(Rule::SaKeyMismatch, detail, file, format!("{} {message}", file_name(&file.path)));
            logging(
                draft
                    .fact("holds", some_of(file.public_keys()))
                    .fact("cluster uses", right.to_string())
                    .healed_by(Remedy::TokenKey(file.clone(), right.clone())),
            )
        };
        let lacks_right = !server.token_keys.iter().any(|file| file.public_keys().contains(right));
        let of_signer =
            (!own.contains(right)).then(|| odd(signer, "signer", "is not the key that the cluster signs tokens with"));
        of_signer
            .into_iter()
            .chain(lacks_right.then(|| odd(verifier, "verifier", "lacks the key that the cluster signs tokens with")))
            .collect()
    }
}

fn namesake_note(pool: &[Certificate], mut names: impl Iterator<Item = String>) -> &'static str {
    let is_namesake = names.any(|name| pool.iter().any(|ca| ca.subject() == name));
    if is_namesake { "; same name, different key: the installer probably ran twice" } else { "" }
}
