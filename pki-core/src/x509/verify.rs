//! Go's `Certificate.Verify`, step for step. It returns every fault, with the one Go prints first.

use std::collections::HashSet;

use super::cert::Certificate;
use super::go::Go;
use super::host::Host;
use super::oid;
use super::rejection::{CandidateFault, IssuerHint, Rejection};
use super::signature::{Digest, SignatureFault, SignedData};
use super::usage::Usage;
use crate::time::Time;

/// Go's `maxChainSignatureChecks`.
const MAX_SIGNATURE_CHECKS: usize = 100;
/// Go's default for `MaxConstraintComparisions`.
const MAX_CONSTRAINT_COMPARISONS: usize = 250_000;

/// Go's `VerifyOptions`, and the release that applies them.
pub(crate) struct Verifier<'a> {
    pub roots: &'a [Certificate],
    pub usage: Usage,
    pub host: Option<&'a Host>,
    pub now: Time,
    pub go: Go,
}

/// Where a candidate issuer comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IssuerPool {
    Roots,
    Intermediates,
}

impl Verifier<'_> {
    /// The accepted chain that lasts longest, leaf first.
    pub fn verify(&self, presented: &[Certificate]) -> Result<Vec<Certificate>, Vec<Rejection>> {
        let Some((leaf, intermediates)) = presented.split_first() else {
            return Err(Vec::new());
        };
        for cert in presented {
            if let Some(why) = cert.refusal(self.go) {
                return Err(vec![Rejection::Unparsable(cert.clone(), why.into())]);
            }
        }
        let mut faults = self.leaf_faults(leaf);
        match self.build_chains(leaf, intermediates) {
            Ok(chains) => match self.choose_chain(chains) {
                Ok(chain) if faults.is_empty() => return Ok(chain),
                Ok(_) => {}
                Err(fault) => faults.extend(fault),
            },
            Err(fault) => {
                faults.push(fault);
                faults.extend(self.usage_fault(std::slice::from_ref(leaf)));
            }
        }
        Err(faults)
    }

    /// What is wrong with the leaf whoever is trusted, in Go's order. The usage is not looked at.
    pub fn leaf_faults(&self, leaf: &Certificate) -> Vec<Rejection> {
        let mut faults = Vec::new();
        faults.extend(self.certificate_fault(leaf));
        if let Some(host) = self.host
            && let Err(fault) = leaf.check_host(host, self.go)
        {
            faults.push(Rejection::Name(leaf.clone(), host.clone(), fault));
        }
        faults
    }

    /// Every chain from `leaf` to a root: at least one.
    fn build_chains(
        &self,
        leaf: &Certificate,
        intermediates: &[Certificate],
    ) -> Result<Vec<Vec<Certificate>>, Rejection> {
        let start = vec![leaf.clone()];
        if self.roots.contains(leaf) {
            return Ok(vec![start]);
        }
        let mut builder = ChainBuilder {
            verifier: self,
            intermediates,
            chain: start,
            signature_checks: 0,
        };
        builder.complete(leaf)
    }

    /// The sound chain that lasts longest. If there is none, the fault of a chain that fits the usage is the more
    /// telling one.
    fn choose_chain(
        &self,
        chains: Vec<Vec<Certificate>>,
    ) -> Result<Vec<Certificate>, Option<Rejection>> {
        let mut sound = Vec::new();
        let mut first_usage_fault = None;
        let mut first_other_fault = None;
        for chain in chains {
            if let Some(fault) = self.usage_fault(&chain) {
                first_usage_fault.get_or_insert(fault);
            } else if let Some(fault) = self.whole_chain_fault(&chain) {
                first_other_fault.get_or_insert(fault);
            } else {
                sound.push(chain);
            }
        }
        let expiry = |chain: &Vec<Certificate>| chain.iter().map(Certificate::not_after).min();
        sound
            .into_iter()
            .max_by_key(expiry)
            .ok_or(first_other_fault.or(first_usage_fault))
    }

    fn usage_fault(&self, chain: &[Certificate]) -> Option<Rejection> {
        let cert = chain.iter().find(|cert| !cert.allows(self.usage))?;
        Some(Rejection::Usage(cert.clone(), self.usage))
    }

    /// What is wrong with a certificate wherever it stands in a chain.
    fn certificate_fault(&self, cert: &Certificate) -> Option<Rejection> {
        if cert.extensions().has_unhandled_critical(self.go) {
            Some(Rejection::UnhandledCriticalExtension(cert.clone()))
        } else if self.now < cert.not_before() {
            Some(Rejection::NotYetValid(cert.clone()))
        } else if self.now > cert.not_after() {
            Some(Rejection::Expired(cert.clone()))
        } else {
            None
        }
    }

    /// Go's `isValid` for a certificate above the leaf. `below` starts with the leaf.
    fn issuer_fault(
        &self,
        issuer: &Certificate,
        pool: IssuerPool,
        below: &[Certificate],
    ) -> Option<Rejection> {
        if let Some(fault) = self.certificate_fault(issuer) {
            return Some(fault);
        }
        if let Some(fault) = self.constraint_fault_while_building(issuer, below) {
            return Some(fault);
        }
        let extensions = issuer.extensions();
        if pool == IssuerPool::Intermediates && extensions.is_ca != Some(true) {
            return Some(Rejection::NotAuthorizedToSign(issuer.clone()));
        }
        let intermediates_below = below.len() as i64 - 1;
        if let Some(most) = extensions.path_length
            && intermediates_below > most
        {
            return Some(Rejection::TooManyIntermediates(issuer.clone()));
        }
        None
    }

    fn constraint_fault_while_building(
        &self,
        issuer: &Certificate,
        below: &[Certificate],
    ) -> Option<Rejection> {
        let fault_of = |cert| self.constraint_fault(issuer, cert);
        if self.go.since(26) {
            // These releases check name constraints only once the chain is whole.
            None
        } else if self.go.since(21) {
            below.iter().find_map(fault_of)
        } else {
            // Older ones check only the leaf, and the CA itself.
            fault_of(&below[0]).or_else(|| fault_of(issuer))
        }
    }

    /// What Go looks at once a chain is whole and fits the usage.
    fn whole_chain_fault(&self, chain: &[Certificate]) -> Option<Rejection> {
        let (_root, below_root) = chain.split_last()?;
        if self.go.since(24)
            && below_root
                .iter()
                .any(|cert| cert.extensions().restricts_policies)
        {
            let what = "a chain that requires or maps policies";
            return Some(Rejection::Unverifiable(what.into()));
        }
        if self.go.since(26) {
            for (index, cert) in chain.iter().enumerate() {
                for issuer in &chain[index + 1..] {
                    if let Some(fault) = self.constraint_fault(issuer, cert) {
                        return Some(fault);
                    }
                }
            }
        }
        None
    }

    /// The first name of `cert` that the name constraints of `issuer` forbid.
    fn constraint_fault(&self, issuer: &Certificate, cert: &Certificate) -> Option<Rejection> {
        let constraints = issuer.extensions().name_constraints.as_ref()?;
        let mut hosts: Vec<&Host> = cert.hosts().iter().collect();
        if hosts.len() * constraints.len() > MAX_CONSTRAINT_COMPARISONS {
            let what = "so many names against so many constraints";
            return Some(Rejection::Unverifiable(what.into()));
        }
        if self.go.since(26) {
            // These releases check addresses before names.
            hosts.sort_by_key(|host| host.ip().is_none());
        }
        for host in hosts {
            if let Some(message) = constraints.violation(host, self.go) {
                return Some(Rejection::NameConstraint(issuer.clone(), message));
            }
        }
        if constraints.cannot_judge(&cert.extensions().other_names) {
            let what = "constraints on e-mail addresses or URIs";
            return Some(Rejection::Unverifiable(what.into()));
        }
        None
    }

    /// Go's `CheckSignatureFrom`.
    fn check_signature_from(
        &self,
        cert: &Certificate,
        issuer: &Certificate,
    ) -> Result<(), CandidateFault> {
        if !issuer.may_sign() {
            return Err(CandidateFault::NotACa);
        }
        if let Some(message) = self.weak_algorithm_error(cert) {
            return Err(CandidateFault::Weak(message));
        }
        if self.go.since(24)
            && let Some(bits @ ..1024) = issuer.public_key().rsa_bits()
        {
            return Err(CandidateFault::Weak(format!(
                "crypto/rsa: {bits}-bit keys are insecure (see https://go.dev/pkg/crypto/rsa#hdr-Minimum_key_size)"
            )));
        }
        cert.check_signature(issuer.public_key())
            .map_err(CandidateFault::Signature)
    }

    fn weak_algorithm_error(&self, cert: &Certificate) -> Option<String> {
        let algorithm = SignedData::split(cert.der())?.algorithm()?;
        let advice = match algorithm.digest()? {
            Digest::Md5 => "",
            Digest::Sha1 if self.go.since(24) => "",
            Digest::Sha1 if self.go.since(18) => " (temporarily override with GODEBUG=x509sha1=1)",
            _ => return None,
        };
        Some(format!(
            "x509: cannot verify signature: insecure algorithm {algorithm}{advice}"
        ))
    }
}

/// Go's `buildChains`: a depth-first search from the leaf to the roots.
struct ChainBuilder<'a> {
    verifier: &'a Verifier<'a>,
    intermediates: &'a [Certificate],
    /// The path so far, leaf first.
    chain: Vec<Certificate>,
    signature_checks: usize,
}

impl<'a> ChainBuilder<'a> {
    /// Every way to complete the chain, which so far ends with `cert`. If there is none, the error is that of the
    /// last candidate whose signature held, as in Go.
    fn complete(&mut self, cert: &Certificate) -> Result<Vec<Vec<Certificate>>, Rejection> {
        let mut chains = Vec::new();
        let mut last_error = None;
        let mut hint = None;
        for pool in [IssuerPool::Roots, IssuerPool::Intermediates] {
            for candidate in self.candidates(cert, pool) {
                if self.is_in_chain(candidate) {
                    continue;
                }
                self.signature_checks += 1;
                if self.signature_checks > MAX_SIGNATURE_CHECKS {
                    last_error = Some(Rejection::TooManySignatureChecks);
                    break;
                }
                match self.verifier.check_signature_from(cert, candidate) {
                    Ok(()) => match self.complete_through(candidate, pool) {
                        Ok(found) => chains.extend(found),
                        Err(error) => last_error = Some(error),
                    },
                    Err(CandidateFault::Signature(SignatureFault::Unverifiable)) => {
                        let what = format!("the {} signature", cert.signature_algorithm());
                        last_error = Some(Rejection::Unverifiable(what));
                    }
                    Err(fault) => {
                        let candidate = candidate.clone();
                        hint.get_or_insert(IssuerHint { candidate, fault });
                    }
                }
            }
        }
        if chains.is_empty() {
            return Err(last_error.unwrap_or(Rejection::UnknownAuthority(cert.clone(), hint)));
        }
        Ok(chains)
    }

    /// Every way to complete the chain with `issuer` as its next member.
    fn complete_through(
        &mut self,
        issuer: &Certificate,
        pool: IssuerPool,
    ) -> Result<Vec<Vec<Certificate>>, Rejection> {
        if let Some(fault) = self.verifier.issuer_fault(issuer, pool, &self.chain) {
            return Err(fault);
        }
        self.chain.push(issuer.clone());
        let chains = match pool {
            IssuerPool::Roots => Ok(vec![self.chain.clone()]),
            IssuerPool::Intermediates => self.complete(issuer),
        };
        self.chain.pop();
        chains
    }

    /// Go's `findPotentialParents`: the name selects, and key identifiers only set the order.
    fn candidates(&self, cert: &Certificate, pool: IssuerPool) -> Vec<&'a Certificate> {
        let certificates = match pool {
            IssuerPool::Roots => self.verifier.roots,
            IssuerPool::Intermediates => self.intermediates,
        };
        let mut candidates = Vec::new();
        // Go's pool holds each certificate once, and none that it could not parse.
        let mut seen = HashSet::new();
        for candidate in certificates {
            if cert.names_as_issuer(candidate)
                && candidate.refusal(self.verifier.go).is_none()
                && seen.insert(candidate.der())
            {
                candidates.push(candidate);
            }
        }
        candidates.sort_by_key(|candidate| KeyIdMatch::between(cert, candidate));
        candidates
    }

    /// Go's `alreadyInChain`.
    fn is_in_chain(&self, candidate: &Certificate) -> bool {
        self.chain.iter().any(|member| {
            member.is_same_authority(candidate)
                && encoded_alt_names(member) == encoded_alt_names(candidate)
        })
    }
}

/// How a candidate's key identifier compares with the one that a certificate asks for, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeyIdMatch {
    Equal,
    OneIsMissing,
    Different,
}

impl KeyIdMatch {
    fn between(cert: &Certificate, candidate: &Certificate) -> KeyIdMatch {
        let wanted = cert.authority_key_id();
        let offered = &candidate.extensions().subject_key_id;
        if offered == wanted {
            KeyIdMatch::Equal
        } else if offered.is_empty() || wanted.is_empty() {
            KeyIdMatch::OneIsMissing
        } else {
            KeyIdMatch::Different
        }
    }
}

fn encoded_alt_names(cert: &Certificate) -> Option<&[u8]> {
    let mut extensions = cert.encoded_extensions().iter();
    let alt_names = extensions.find(|extension| extension.oid == oid::ALT_NAMES)?;
    Some(&alt_names.value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::extensions::Extension;
    use crate::x509::fixtures::{self, now};
    use crate::x509::{Authority, NameFault, Template, der};

    fn trusting(roots: &[Certificate]) -> Verifier<'_> {
        Verifier {
            roots,
            usage: Usage::Server,
            host: None,
            now: now(),
            go: Go(24),
        }
    }

    fn below(issuer: &Authority, template: Template) -> Authority {
        let key = fixtures::key();
        Authority::new(issuer.issue(&template, key.public_key()).unwrap(), key)
    }

    fn ca_template(name: &str, days: u32) -> Template {
        Template::new(name, &[], now(), days).for_authority()
    }

    fn cert(ca: &Authority) -> Certificate {
        ca.certificate().clone()
    }

    #[test]
    fn an_intermediate_counts_only_if_it_is_presented() {
        let root = fixtures::root("root");
        let middle = below(&root, ca_template("middle", 400));
        let leaf = fixtures::server(&middle, &[]);
        let roots = [cert(&root)];
        assert_eq!(
            trusting(&roots).verify(&[leaf.clone(), cert(&middle)]),
            Ok(vec![leaf.clone(), cert(&middle), cert(&root)])
        );
        assert_eq!(
            trusting(&roots).verify(std::slice::from_ref(&leaf)),
            Err(vec![Rejection::UnknownAuthority(leaf, None)])
        );
    }

    #[test]
    fn every_fault_is_returned_in_the_order_of_go() {
        let presented = [fixtures::server(&fixtures::root("ca"), &["cp1"])];
        let host = Host::parse("cp2");
        let verifier = Verifier {
            usage: Usage::Client,
            host: Some(&host),
            now: now().plus_days(366),
            ..trusting(&[])
        };
        let leaf = || presented[0].clone();
        assert_eq!(
            verifier.verify(&presented).unwrap_err(),
            [
                Rejection::Expired(leaf()),
                Rejection::Name(leaf(), host.clone(), NameFault::Missing),
                Rejection::UnknownAuthority(leaf(), None),
                Rejection::Usage(leaf(), Usage::Client),
            ]
        );
    }

    #[test]
    fn another_ca_of_the_same_name_is_named_in_the_error() {
        let leaf = fixtures::server(&fixtures::root("ca"), &[]);
        let faults = trusting(&[cert(&fixtures::root("ca"))])
            .verify(&[leaf])
            .unwrap_err();
        assert_eq!(
            faults[0].go_error(Go(24), now()),
            "x509: certificate signed by unknown authority (possibly because of \"x509: ECDSA verification failure\" \
             while trying to verify candidate authority certificate \"ca\")"
        );
        assert_eq!(faults[0].alert(Go(20)), "bad certificate");
        assert_eq!(faults[0].alert(Go(21)), "unknown certificate authority");
    }

    #[test]
    fn the_dates_of_a_root_count_and_the_chain_that_lasts_longest_wins() {
        let lasting = fixtures::root("ca");
        let brief = lasting
            .reissue_self(&Template::renewing(lasting.certificate(), now(), 1))
            .unwrap();
        let presented = [fixtures::server(&lasting, &[])];
        for roots in [
            [cert(&brief), cert(&lasting)],
            [cert(&lasting), cert(&brief)],
        ] {
            assert_eq!(
                trusting(&roots).verify(&presented).unwrap()[1],
                cert(&lasting)
            );
        }
        let roots = [cert(&brief)];
        let later = Verifier {
            now: now().plus_days(2),
            ..trusting(&roots)
        };
        assert_eq!(
            later.verify(&presented),
            Err(vec![Rejection::Expired(cert(&brief))])
        );
    }

    #[test]
    fn a_leaf_may_be_trusted_itself_but_may_not_sign() {
        let not_a_ca = below(
            &fixtures::root("root"),
            Template::new("leaf", &[], now(), 9),
        );
        let roots = [cert(&not_a_ca)];
        assert_eq!(trusting(&roots).verify(&roots), Ok(roots.to_vec()));
        let faults = trusting(&roots)
            .verify(&[fixtures::server(&not_a_ca, &[])])
            .unwrap_err();
        assert_eq!(faults[0].unfit_issuer(), Some(&roots[0]));
    }

    #[test]
    fn the_usage_of_a_ca_binds_its_leaves() {
        let template = ca_template("ca", 9).with_usage(Usage::Client);
        let root = Authority::self_signed(&template, fixtures::key()).unwrap();
        assert_eq!(
            trusting(&[cert(&root)]).verify(&[fixtures::server(&root, &[])]),
            Err(vec![Rejection::Usage(cert(&root), Usage::Server)])
        );
    }

    #[test]
    fn a_path_length_of_zero_allows_no_further_intermediate() {
        let root = fixtures::root("root");
        let mut template = ca_template("limited", 9);
        let constraints = der::encode_sequence(&[der::ENCODED_TRUE, &[der::INTEGER, 1, 0]]);
        template.copied_extensions = vec![Extension::critical(oid::BASIC_CONSTRAINTS, constraints)];
        let limited = below(&root, template);
        let further = below(&limited, ca_template("further", 9));
        let roots = [cert(&root)];
        let direct = [fixtures::server(&limited, &[]), cert(&limited)];
        assert_eq!(trusting(&roots).verify(&direct).unwrap().len(), 3);
        let deep = [
            fixtures::server(&further, &[]),
            cert(&further),
            cert(&limited),
        ];
        assert_eq!(
            trusting(&roots).verify(&deep),
            Err(vec![Rejection::TooManyIntermediates(cert(&limited))])
        );
    }

    #[test]
    fn the_search_ends_after_100_signatures() {
        let leaf = fixtures::server(&fixtures::root("ca"), &[]);
        let namesakes: Vec<_> = (0..101).map(|_| cert(&fixtures::root("ca"))).collect();
        assert_eq!(
            trusting(&namesakes).verify(&[leaf]),
            Err(vec![Rejection::TooManySignatureChecks])
        );
    }
}
