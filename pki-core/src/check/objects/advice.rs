//! Who can mend each finding about an object, and what its failure blocks.

use std::collections::BTreeSet;

use super::bundles;
use super::signing::{Signing, Uses, owners_advice};
use crate::check::by_hand;
use crate::check::context::CheckContext;
use crate::check::diagnostic::{Diagnostic, Mender};
use crate::check::remedy::{Amendment, Remedy};
use crate::check::rules::Rule;
use crate::check::rules::dates::{Expired, Expiring};
use crate::cluster::ClusterLink;
use crate::model::ObjectName;
use crate::snapshot::objects::Objects;
use crate::text::{count, join};

const MOST_BLOCKED: usize = 3;

pub(super) fn advise(context: &CheckContext, objects: &Objects, diagnostics: &mut [Diagnostic]) {
    let adviser = Adviser {
        context,
        objects,
        uses: Uses::new(context, objects),
    };
    for diagnostic in diagnostics {
        let links: Vec<&ClusterLink> = diagnostic
            .links
            .iter()
            .map(|index| &context.cluster.links[*index])
            .collect();
        if diagnostic.is_error() {
            let callers = links
                .iter()
                .filter_map(|link| link.objects.as_ref()?.caller);
            let blocked: BTreeSet<&str> = callers
                .map(|index| &*objects.callers[index].blocks)
                .collect();
            for what in blocked.iter().take(MOST_BLOCKED) {
                *diagnostic = diagnostic.clone().fact("blocks", *what);
            }
            if blocked.len() > MOST_BLOCKED {
                *diagnostic = diagnostic
                    .clone()
                    .fact("", format!("and {} more", blocked.len() - MOST_BLOCKED));
            }
        }
        let is_bundle = |link: &&ClusterLink| {
            link.kind.has_bundle()
                && link
                    .client
                    .trust
                    .file()
                    .is_some_and(|file| file.location == diagnostic.location)
        };
        if diagnostic.rule() == Rule::FileMalformed && links.iter().any(is_bundle) {
            *diagnostic = diagnostic
                .clone()
                .client_logs("unable to load root certificates");
        }
        let remedies = std::mem::take(&mut diagnostic.remedies);
        diagnostic.remedies = remedies
            .into_iter()
            .flat_map(|remedy| adviser.for_objects(remedy, &links))
            .collect();
        adviser.choose_mender(diagnostic, &links);
    }
}

struct Adviser<'a> {
    context: &'a CheckContext<'a>,
    objects: &'a Objects,
    uses: Uses<'a>,
}

impl Adviser<'_> {
    /// A node's remedies count on other nodes and on an installer's table. An object has neither.
    fn for_objects(&self, remedy: Remedy, links: &[&ClusterLink]) -> Vec<Remedy> {
        let served = || links.iter().filter_map(|link| link.server_credential());
        let reissue = |pair: &_| Remedy::Reissue(Clone::clone(pair), Amendment::None);
        match remedy {
            Remedy::RestorePair(pair) => vec![reissue(&pair)],
            Remedy::Restore(file) => match self.uses.pair_of(&file) {
                Some(pair) => vec![reissue(pair)],
                None if links.iter().all(|link| link.kind.has_bundle()) => served()
                    .map(|pair| bundles::remedy_for(self.context, &file, pair))
                    .collect(),
                None => Vec::new(),
            },
            Remedy::Extend(ca) => {
                let can_extend =
                    served().any(|pair| self.uses.has_key_beside(pair.cert.path(), &ca));
                if can_extend && ca.is_self_issued() {
                    vec![Remedy::Extend(ca)]
                } else {
                    served().map(reissue).collect()
                }
            }
            Remedy::Reissue(..)
            | Remedy::AddCa(..)
            | Remedy::ReplaceCas(..)
            | Remedy::EmbedCas(..) => vec![remedy],
            Remedy::UseRotatedPair(..) | Remedy::TokenKey(..) => Vec::new(),
        }
    }

    fn choose_mender(&self, diagnostic: &mut Diagnostic, links: &[&ClusterLink]) {
        let path = diagnostic.location.path.clone();
        let is_about_value = matches!(ObjectName::at(&path), Some((_, Some(_))));
        let is_about_material = is_about_value
            && !matches!(diagnostic.rule(), Rule::SaKeyMismatch | Rule::TokenRejected);
        let mut obstacle = self.obstacle_at(&path).filter(|_| is_about_material);
        if diagnostic.is(Expired::Ca)
            && let Some(advice) = links.first().and_then(|link| self.owner_of_ca(link))
        {
            obstacle = Some(advice);
        }
        let mut effects = BTreeSet::new();
        for remedy in &diagnostic.remedies {
            match self.effect_of(remedy) {
                Ok(effect) => drop(effects.insert(effect)),
                Err(advice) => drop(obstacle.get_or_insert(advice)),
            }
        }
        if diagnostic.is(Expiring::Leaf) && obstacle.is_none() {
            let pairs = links.iter().flat_map(|link| {
                link.server_credential()
                    .into_iter()
                    .chain(&link.client.credential)
            });
            let mut renewals = pairs
                .filter(|pair| *pair.cert.path() == path)
                .map(|pair| Remedy::Reissue(pair.clone(), Amendment::None));
            obstacle = renewals
                .next()
                .and_then(|renewal| self.effect_of(&renewal).err());
        } else if !links.is_empty() || obstacle.is_some() {
            // The other commands that rules name are for the certificates of nodes.
            diagnostic.command = None;
        }

        if let Some(advice) = obstacle {
            diagnostic.mender = Mender::Person;
            diagnostic.command = None;
            let additions = by_hand::additions(&diagnostic.remedies);
            diagnostic.fix = Some(match additions.is_empty() {
                true => advice,
                false => format!("It needs {}. {advice}", join(additions, " and ")),
            });
        } else if diagnostic.is_repairable() {
            diagnostic.fix = Some(join(effects, "; "));
        } else if diagnostic.fix.is_none() && diagnostic.command.is_none() {
            diagnostic.fix = by_hand::words(diagnostic);
        }
    }

    /// A bundle only copies a CA. If that has ended, whoever owns the Secret with its key must make the next.
    fn owner_of_ca(&self, link: &ClusterLink) -> Option<String> {
        let bundle = link.client.trust.file()?;
        let service = ObjectName::of(link.objects.as_ref()?.server.as_ref()?)?;
        let cas = bundle.material.certificates();
        let secret = cas
            .filter_map(|ca| self.uses.holder_of_key(&service.namespace, ca))
            .min()?;
        let metadata = self.objects.metadata.get(secret)?;
        Some(format!(
            "The CA comes from {secret}. {}",
            owners_advice(metadata)?
        ))
    }

    /// Why kubepki does not write there, as advice.
    fn obstacle_at(&self, path: &str) -> Option<String> {
        let Some(metadata) = self.objects.metadata_at(path) else {
            let object = ObjectName::of(path)?;
            return Some(format!(
                "Create {object}, or run the job or controller that does"
            ));
        };
        if !metadata.is_installed {
            return Some("Correct it in the chart or manifest".into());
        }
        let immutable = || "It is immutable, so replace it with a new object".to_string();
        owners_advice(metadata).or(metadata.is_immutable.then(immutable))
    }

    /// What a repair would do, in words that follow its command. Otherwise what a person must do.
    fn effect_of(&self, remedy: &Remedy) -> Result<String, String> {
        let Remedy::Reissue(pair, _) = remedy else {
            return Ok(match remedy {
                Remedy::AddCa(..) => "adds the CA of the pods' certificate; no restart needed",
                Remedy::Extend(_) => "extends the CA with its key",
                _ => "restores the cluster's CA",
            }
            .into());
        };
        if let Some(advice) = self.obstacle_at(pair.cert.path()) {
            return Err(advice);
        }
        let action = match self.uses.signing(pair) {
            Signing::Under(_) => "reissues it under its CA".into(),
            Signing::Itself(bundles) => format!(
                "reissues it, and adds it to {}",
                count(bundles.len(), "caBundle")
            ),
            Signing::NewCa(bundles) => format!(
                "reissues it under a new CA, which it first adds to {}",
                count(bundles.len(), "caBundle")
            ),
            Signing::Impossible(advice) => return Err(advice),
        };
        Ok(match pair.role.is_of_etcd_member() {
            true => action,
            false => format!("{action}; with --restart, the pods then load it"),
        })
    }
}
