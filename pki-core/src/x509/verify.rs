//! Go's `Certificate.Verify`, step for step. It returns every fault, with the one Go prints first.

use super::extensions::ALT_NAMES;
use super::{Certificate, Go, Host, NameFault, SignatureFault, Usage};
use crate::Time;

/// Go's `maxChainSignatureChecks`.
const SIGNATURE_BUDGET: usize = 100;
/// Go's default for `MaxConstraintComparisions`.
const COMPARISON_BUDGET: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rejection {
    Unparsable(Certificate, String),
    UnhandledCriticalExtension(Certificate),
    Expired(Certificate),
    NotYetValid(Certificate),
    Name(Certificate, Host, NameFault),
    /// Nothing trusted signed it. The hint is the first candidate of the right name, and why it was refused.
    UnknownAuthority(Certificate, Option<(Certificate, Hint)>),
    NotAuthorizedToSign(Certificate),
    TooManyIntermediates(Certificate),
    NameConstraint(Certificate, String),
    /// The first member of the chain that does not allow the usage.
    Usage(Certificate, Usage),
    BudgetSpent,
    /// Go could tell, and kubepki cannot. Holds what it cannot check.
    Unverifiable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hint {
    NotACa,
    /// Holds Go's words.
    Weak(String),
    Signature(SignatureFault),
}

pub(crate) struct Verifier<'a> {
    pub roots: &'a [Certificate],
    pub usage: Usage,
    pub host: Option<&'a Host>,
    pub now: Time,
    pub go: Go,
}

impl Verifier<'_> {
    /// The accepted chain that lasts longest, leaf first.
    pub fn verify(&self, presented: &[Certificate]) -> Result<Vec<Certificate>, Vec<Rejection>> {
        let Some((leaf, intermediates)) = presented.split_first() else { return Err(Vec::new()) };
        if let Some((cert, why)) = presented.iter().find_map(|cert| Some((cert, cert.refusal(self.go)?))) {
            return Err(vec![Rejection::Unparsable(cert.clone(), why.into())]);
        }
        let mut faults = self.leaf_faults(leaf);
        let chains = if self.roots.contains(leaf) {
            Ok(vec![vec![leaf.clone()]])
        } else {
            Search { verifier: self, intermediates, checks: 0 }.extend(&mut vec![leaf.clone()])
        };
        let misfit = |chain: &[Certificate]| chain.iter().find(|cert| !cert.allows(self.usage)).cloned();
        match chains {
            Ok(chains) => {
                let violation = |chain: &[Certificate]| self.chain_fault(chain);
                let mut fitting = chains.iter().filter(|chain| misfit(chain).is_none());
                let accepted = fitting.clone().filter(|chain| violation(chain).is_none());
                match accepted.max_by_key(|chain| chain.iter().map(Certificate::not_after).min()) {
                    Some(chain) if faults.is_empty() => return Ok(chain.clone()),
                    Some(_) => {}
                    None => faults.extend(
                        fitting
                            .find_map(|chain| violation(chain))
                            .or_else(|| Some(Rejection::Usage(misfit(&chains[0])?, self.usage))),
                    ),
                }
            }
            Err(fault) => {
                faults.push(fault);
                faults.extend(misfit(&presented[..1]).map(|cert| Rejection::Usage(cert, self.usage)));
            }
        }
        Err(faults)
    }

    /// What is wrong with the leaf whoever is trusted, in Go's order, the usage aside.
    pub fn leaf_faults(&self, leaf: &Certificate) -> Vec<Rejection> {
        let name = self.host.and_then(|host| Some((host, leaf.check_host(host, self.go).err()?)));
        let name = name.map(|(host, fault)| Rejection::Name(leaf.clone(), host.clone(), fault));
        self.own_fault(leaf).into_iter().chain(name).collect()
    }

    fn own_fault(&self, cert: &Certificate) -> Option<Rejection> {
        if cert.extensions().has_unhandled_critical(self.go) {
            Some(Rejection::UnhandledCriticalExtension(cert.clone()))
        } else if self.now < cert.not_before() {
            Some(Rejection::NotYetValid(cert.clone()))
        } else {
            (self.now > cert.not_after()).then(|| Rejection::Expired(cert.clone()))
        }
    }

    /// Go's `isValid` for a certificate above the leaf.
    fn issuer_fault(&self, issuer: &Certificate, is_root: bool, below: &[Certificate]) -> Option<Rejection> {
        let extensions = issuer.extensions();
        self.own_fault(issuer).or_else(|| {
            if let Some(fault) = self.early_constraint_fault(issuer, below) {
                Some(fault)
            } else if !is_root && extensions.is_ca != Some(true) {
                Some(Rejection::NotAuthorizedToSign(issuer.clone()))
            } else {
                let too_deep = extensions.path_length.is_some_and(|most| below.len() as i64 - 1 > most);
                too_deep.then(|| Rejection::TooManyIntermediates(issuer.clone()))
            }
        })
    }

    /// Before 1.26, Go checks name constraints as it builds a chain: for the leaf and the CA itself, and from 1.21, for all below.
    fn early_constraint_fault(&self, issuer: &Certificate, below: &[Certificate]) -> Option<Rejection> {
        let bound: Vec<_> = match self.go.0 {
            26.. => return None,
            21.. => below.iter().collect(),
            _ => vec![&below[0], issuer],
        };
        bound.into_iter().find_map(|cert| self.constraint_fault(issuer, cert))
    }

    /// What Go looks at once a chain is whole and fits the usage.
    fn chain_fault(&self, chain: &[Certificate]) -> Option<Rejection> {
        if self.go.since(24) && chain[..chain.len() - 1].iter().any(|cert| cert.extensions().restricts_policies) {
            return Some(Rejection::Unverifiable("a chain that requires or maps policies".into()));
        }
        let mut pairs =
            chain.iter().enumerate().flat_map(|(at, cert)| chain[at + 1..].iter().map(move |issuer| (issuer, cert)));
        self.go.since(26).then(|| pairs.find_map(|(issuer, cert)| self.constraint_fault(issuer, cert)))?
    }

    fn constraint_fault(&self, issuer: &Certificate, cert: &Certificate) -> Option<Rejection> {
        let constraints = issuer.extensions().name_constraints.as_ref()?;
        let mut hosts: Vec<_> = cert.hosts().iter().collect();
        if hosts.len() * constraints.len() > COMPARISON_BUDGET {
            return Some(Rejection::Unverifiable("so many names against so many constraints".into()));
        }
        hosts.sort_by_key(|host| self.go.since(26) && host.ip().is_none());
        match hosts.into_iter().find_map(|host| constraints.violation(host, self.go)) {
            Some(words) => Some(Rejection::NameConstraint(issuer.clone(), words)),
            None => constraints
                .leaves_open(&cert.extensions().other_names)
                .then(|| Rejection::Unverifiable("constraints on e-mail addresses or URIs".into())),
        }
    }

    /// Go's `CheckSignatureFrom`.
    fn signature_fault(&self, cert: &Certificate, issuer: &Certificate) -> Option<Hint> {
        if !issuer.may_sign() {
            return Some(Hint::NotACa);
        }
        if let Some(words) = cert.weak_signature(self.go) {
            return Some(Hint::Weak(words));
        }
        if let Some(bits) = issuer.public_key().rsa_bits().filter(|bits| *bits < 1024 && self.go.since(24)) {
            let words = format!(
                "crypto/rsa: {bits}-bit keys are insecure (see https://go.dev/pkg/crypto/rsa#hdr-Minimum_key_size)"
            );
            return Some(Hint::Weak(words));
        }
        cert.check_signature(issuer.public_key()).err().map(Hint::Signature)
    }
}

impl Certificate {
    pub(crate) fn may_sign(&self) -> bool {
        self.extensions().is_ca.unwrap_or(self.version() != 3) && self.extensions().key_may_sign_certificates()
    }

    fn encoded_names(&self) -> Option<&[u8]> {
        self.encoded_extensions().iter().find(|own| own.number() == Some(ALT_NAMES)).map(|own| &own.value[..])
    }

    fn weak_signature(&self, go: Go) -> Option<String> {
        let algorithm = self.signature_algorithm();
        let sha1 = algorithm.contains("SHA1") && go.since(18);
        let advice = if sha1 && !go.since(24) { " (temporarily override with GODEBUG=x509sha1=1)" } else { "" };
        (sha1 || algorithm.starts_with("MD5"))
            .then(|| format!("x509: cannot verify signature: insecure algorithm {algorithm}{advice}"))
    }
}

struct Search<'a> {
    verifier: &'a Verifier<'a>,
    intermediates: &'a [Certificate],
    checks: usize,
}

impl Search<'_> {
    /// Go's `buildChains`. Like Go, it reports the last candidate's error if no chain is found.
    fn extend(&mut self, chain: &mut Vec<Certificate>) -> Result<Vec<Vec<Certificate>>, Rejection> {
        let cert = chain[chain.len() - 1].clone();
        let (mut chains, mut error, mut hint) = (Vec::new(), None, None);
        for (pool, is_root) in [(self.verifier.roots, true), (self.intermediates, false)] {
            for candidate in self.candidates(&cert, pool) {
                if chain
                    .iter()
                    .any(|used| used.is_same_authority(candidate) && used.encoded_names() == candidate.encoded_names())
                {
                    continue;
                }
                self.checks += 1;
                if self.checks > SIGNATURE_BUDGET {
                    error = Some(Rejection::BudgetSpent);
                    break;
                }
                match self.verifier.signature_fault(&cert, candidate) {
                    Some(Hint::Signature(SignatureFault::Unverifiable)) => {
                        error = Some(Rejection::Unverifiable(format!("the {} signature", cert.signature_algorithm())))
                    }
                    Some(why) => hint = hint.or(Some((candidate.clone(), why))),
                    None => {
                        error = self.verifier.issuer_fault(candidate, is_root, chain);
                        if error.is_none() {
                            chain.push(candidate.clone());
                            match if is_root { Ok(vec![chain.clone()]) } else { self.extend(chain) } {
                                Ok(found) => chains.extend(found),
                                Err(deeper) => error = Some(deeper),
                            }
                            chain.pop();
                        }
                    }
                }
            }
        }
        if chains.is_empty() { Err(error.unwrap_or(Rejection::UnknownAuthority(cert, hint))) } else { Ok(chains) }
    }

    /// Go's `findPotentialParents`: key identifiers only set the order.
    fn candidates<'p>(&self, cert: &Certificate, pool: &'p [Certificate]) -> Vec<&'p Certificate> {
        let named = pool.iter().filter(|candidate| candidate.subject_name().der() == cert.issuer_name().der());
        let mut found: Vec<_> = named.filter(|candidate| candidate.refusal(self.verifier.go).is_none()).collect();
        // A pool holds each certificate once.
        let mut seen = std::collections::HashSet::new();
        found.retain(|candidate| seen.insert(candidate.der()));
        found.sort_by_key(|candidate| {
            let (own, wanted) = (&candidate.extensions().subject_key_id, cert.authority_key_id());
            if own == wanted { 0 } else { 1 + u8::from(own.is_empty() == wanted.is_empty()) }
        });
        found
    }
}

impl Rejection {
    /// What the verifier logs.
    pub fn go_error(&self, go: Go, now: Time) -> String {
        let dates = |relation: &str, limit: Time| {
            let values =
                if go.since(14) { format!(": current time {now} is {relation} {limit}") } else { String::new() };
            format!("x509: certificate has expired or is not yet valid{values}")
        };
        match self {
            Rejection::Unparsable(_, why) => why.clone(),
            Rejection::UnhandledCriticalExtension(_) => "x509: unhandled critical extension".into(),
            Rejection::Expired(cert) => dates("after", cert.not_after()),
            Rejection::NotYetValid(cert) => dates("before", cert.not_before()),
            Rejection::Name(cert, host, _) => cert.host_error(host, go),
            Rejection::UnknownAuthority(_, None) => "x509: certificate signed by unknown authority".into(),
            Rejection::UnknownAuthority(_, Some((candidate, hint))) => {
                let why = match hint {
                    Hint::NotACa => "x509: invalid signature: parent certificate cannot sign this kind of certificate",
                    Hint::Weak(words) | Hint::Signature(SignatureFault::Wrong(words)) => words,
                    Hint::Signature(_) => "x509: cannot verify signature: algorithm unimplemented",
                };
                let subject = candidate.subject_name();
                let name =
                    Some(subject.common_name()).filter(|name| !name.is_empty()).or(subject.organizations().next());
                let name = name.map_or_else(|| format!("serial:{}", candidate.serial_number()), String::from);
                format!(
                    "x509: certificate signed by unknown authority (possibly because of {why:?} while trying to verify \
                     candidate authority certificate {name:?})"
                )
            }
            Rejection::NotAuthorizedToSign(_) => {
                "x509: certificate is not authorized to sign other certificates".into()
            }
            Rejection::TooManyIntermediates(_) => "x509: too many intermediates for path length constraint".into(),
            Rejection::NameConstraint(_, words) => words.clone(),
            Rejection::Usage(..) => "x509: certificate specifies an incompatible key usage".into(),
            Rejection::BudgetSpent => {
                "x509: signature check attempts limit reached while verifying certificate chain".into()
            }
            Rejection::Unverifiable(what) => format!("kubepki cannot verify {what}"),
        }
    }

    /// The alert with which a server refuses a client's certificate.
    pub fn alert(&self, go: Go) -> &'static str {
        match self {
            Rejection::Unparsable(..) => go.alert_for_unparsable(),
            Rejection::UnknownAuthority(..) if go.since(21) => "unknown certificate authority",
            Rejection::Expired(_) | Rejection::NotYetValid(_) if go.since(21) => "expired certificate",
            _ => "bad certificate",
        }
    }

    /// The certificate whose signature is weak, if that is what "unknown authority" hides.
    pub fn weak_certificate(&self) -> Option<&Certificate> {
        let Rejection::UnknownAuthority(cert, Some((issuer, Hint::Weak(_)))) = self else { return None };
        (!matches!(cert.check_signature(issuer.public_key()), Err(SignatureFault::Wrong(_)))).then_some(cert)
    }

    /// The issuer that signed but is not allowed to.
    pub fn unfit_issuer(&self) -> Option<&Certificate> {
        match self {
            Rejection::UnknownAuthority(cert, Some((issuer, Hint::NotACa))) if cert.is_issued_by(issuer) => {
                Some(issuer)
            }
            Rejection::NotAuthorizedToSign(issuer) | Rejection::TooManyIntermediates(issuer) => Some(issuer),
            _ => None,
        }
    }
}
