//! Issues the certificates in Secrets again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::adding_ca;
use crate::check::objects::signing::{Signing, Uses, owners_advice};
use crate::check::{Amendment, CheckContext};
use crate::cluster::{Credential, FileUse, Problem};
use crate::error::Result;
use crate::model::{Location, ObjectName};
use crate::plan::authority::CA_DAYS;
use crate::plan::edit::{Action, Edit, Proposal};
use crate::snapshot::objects::Objects;
use crate::time::DAY;
use crate::x509::{Authority, Certificate, KeyAlgorithm, PrivateKey, PublicKey, Template, Usage};

const FEWEST_DAYS: u32 = 365;

pub(in crate::plan) struct Reissuer<'a> {
    context: &'a CheckContext<'a>,
    objects: &'a Objects,
    uses: Uses<'a>,
    /// By the certificate's path. Every pod and port that uses it adds what it needs.
    orders: BTreeMap<Arc<str>, Order>,
    pub days: Option<u32>,
    pub makes_new_keys: bool,
}

struct Order {
    pair: Arc<Credential>,
    amendments: Vec<Amendment>,
    why: String,
}

impl<'a> Reissuer<'a> {
    pub fn new(context: &'a CheckContext<'a>, objects: &'a Objects) -> Reissuer<'a> {
        Reissuer {
            context,
            objects,
            uses: Uses::new(context, objects),
            orders: BTreeMap::new(),
            days: None,
            makes_new_keys: false,
        }
    }

    pub fn order(&mut self, pair: &Arc<Credential>, amendment: Amendment, why: &str) {
        let order = self
            .orders
            .entry(pair.cert.path().clone())
            .or_insert_with(|| Order {
                pair: pair.clone(),
                amendments: Vec::new(),
                why: why.into(),
            });
        order.amendments.push(amendment);
    }

    pub fn propose(&self, proposal: &mut Proposal) -> Result<()> {
        for (path, order) in &self.orders {
            let signing = match self.objects.metadata_at(path).and_then(owners_advice) {
                Some(advice) => Signing::Impossible(advice),
                None => self.uses.signing(&order.pair),
            };
            match self.edits(order, signing)? {
                Ok(edits) => proposal.add_together(edits),
                Err(advice) => proposal.note(format!(
                    "{} stays as it is. {advice}",
                    self.context.cluster.locate(&order.pair.cert.location)
                )),
            }
        }
        Ok(())
    }

    /// The inner error is what a person must do instead.
    fn edits(&self, order: &Order, signing: Signing) -> Result<Result<Vec<Edit>, String>> {
        let Order { pair, why, .. } = order;
        let no_key = || {
            Ok(Err(
                "The key that would sign it was left out of what was given".to_string(),
            ))
        };
        let mut template = self.template(order);
        let mut edits = Vec::new();
        let chain = match signing {
            Signing::Impossible(advice) => return Ok(Err(advice)),
            Signing::Under(ca) => {
                let Some(signer) = self.context.trust_index.signer(&ca) else {
                    return no_key();
                };
                template.not_after = template.not_after.min(ca.not_after());
                let leaf = signer.issue(&template.for_leaf(), &self.key_for(order, &mut edits)?)?;
                [leaf]
                    .into_iter()
                    .chain((!ca.is_self_issued()).then_some(ca))
                    .collect()
            }
            Signing::Itself(bundles) => {
                let Some(signer) = pair
                    .leaf()
                    .and_then(|old| self.context.trust_index.signer(old))
                else {
                    return no_key();
                };
                let leaf = signer.reissue_self(&template)?.certificate().clone();
                edits.extend(self.trusting(&leaf, &bundles, order));
                vec![leaf]
            }
            Signing::NewCa(bundles) => {
                let signer = self.new_ca(order, &template)?;
                edits.extend(self.trusting(signer.certificate(), &bundles, order));
                vec![signer.issue(&template.for_leaf(), &self.key_for(order, &mut edits)?)?]
            }
        };
        edits.push(Edit {
            serves: None,
            ..Edit::set_chain(pair, chain, why)
        });
        Ok(Ok(edits))
    }

    fn template(&self, order: &Order) -> Template {
        let now = self.context.now;
        let pair = &order.pair;
        let uses = self.uses.of(pair.cert.path());
        let own = pair
            .chain()
            .into_iter()
            .find(|cert| !pair.is_out_of_order() || !cert.is_ca());
        let mut template = match &own {
            Some(old) => {
                let lifetime = (old.not_after().unix() - old.not_before().unix()) / DAY;
                let days = u32::try_from(lifetime).unwrap_or(0).max(FEWEST_DAYS);
                Template::renewing(old, now, self.days.unwrap_or(days))
            }
            None => {
                let name = ObjectName::of(pair.cert.path())
                    .map(|secret| secret.name)
                    .unwrap_or_default();
                Template::new(&name, &[], now, self.days.unwrap_or(FEWEST_DAYS))
            }
        };
        for (link, part) in uses.iter().filter(|_| own.is_none()) {
            template = template.with_usage(*part);
            if let Some(host) = link
                .host()
                .filter(|host| *part == Usage::Server && host.is_valid())
            {
                template.add_host(host);
            }
        }
        for amendment in &order.amendments {
            match amendment {
                Amendment::Name(host) => template.add_host(host),
                Amendment::Usage(usage) => template = template.with_usage(*usage),
                Amendment::CommonName(name) => {
                    template.subject = Template::new(name, &[], now, 0).subject
                }
                Amendment::None | Amendment::Identity(_) => {}
            }
        }
        template
    }

    /// The Secret's own key, unless that is lost or a new one is asked for.
    fn key_for(&self, order: &Order, edits: &mut Vec<Edit>) -> Result<PublicKey> {
        let pair = &order.pair;
        let is_lost = pair.key.problem.as_ref().is_some_and(Problem::is_error);
        let present = pair
            .key
            .key()
            .map(PrivateKey::public_key)
            .or(pair.leaf().map(Certificate::public_key));
        match present {
            Some(key) if !is_lost && !self.makes_new_keys => Ok(key.clone()),
            _ => {
                let key = PrivateKey::generate(
                    present.map_or(KeyAlgorithm::Rsa2048, PublicKey::successor),
                )?;
                let public = key.public_key().clone();
                edits.push(Edit {
                    serves: None,
                    ..Edit::set_key(pair, key, &order.why)
                });
                Ok(public)
            }
        }
    }

    /// Its key is thrown away, as that of the old one was. So the API server trusts it for this one certificate.
    fn new_ca(&self, order: &Order, leaf: &Template) -> Result<Authority> {
        let secret = ObjectName::of(order.pair.cert.path());
        let name = secret
            .map(|secret| format!("{}-ca", secret.namespace))
            .unwrap_or_default();
        let mut template = Template::new(&name, &[], self.context.now, CA_DAYS).for_authority();
        template.not_after = template.not_after.max(leaf.not_after);
        Authority::self_signed(&template, PrivateKey::generate(KeyAlgorithm::EcdsaP256)?)
    }

    /// Adds `ca` to each bundle, and to the Secret's own copy of the old CA, from which a job may patch them again.
    fn trusting(&self, ca: &Certificate, bundles: &[Arc<FileUse>], order: &Order) -> Vec<Edit> {
        let Order { pair, why, .. } = order;
        let mut edits: Vec<Edit> = bundles
            .iter()
            .map(|bundle| adding_ca(self.context, bundle, ca, why))
            .collect();
        let Some(secret) = ObjectName::of(pair.cert.path()) else {
            return edits;
        };
        for (path, file) in self.context.cluster.node(0).keys_of(&secret) {
            let material = file.content.material();
            let is_copy = |old: &Certificate| {
                pair.is_issued_by(old) || bundles.iter().any(|bundle| bundle.holds(old))
            };
            if path != pair.cert.path()
                && !material.has_key()
                && material.certificates().any(is_copy)
            {
                let kept = material
                    .certificates()
                    .filter(|old| old.not_after() >= self.context.now);
                let cas = [ca].into_iter().chain(kept).cloned().collect();
                edits.push(Edit::new(
                    Location::file(0, path.clone()),
                    Action::SetCertificates(cas),
                    why,
                ));
            }
        }
        edits
    }
}
