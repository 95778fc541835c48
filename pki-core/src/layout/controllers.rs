//! Who owns an object inside the cluster, and how to have the owner mend it.
//!
//! In the advice, `{value}` stands for that of the mark, and `{namespace}` and `{name}` for the object's.

pub(crate) struct Controller {
    pub name: &'static str,
    /// The key of a label or an annotation, or `KEY=VALUE`. Any one of them will do.
    pub marks: &'static [&'static str],
    pub advice: &'static str,
}

pub(crate) const INJECT_FROM_SECRET: &str = "cert-manager.io/inject-ca-from-secret";
pub(crate) const ISSUER_NAME: &str = "cert-manager.io/issuer-name";
pub(crate) const ISSUER_KIND: &str = "cert-manager.io/issuer-kind";

/// These undo a change at once, so kubepki makes none. The first that fits counts.
pub(crate) const CONTROLLERS: &[Controller] = &[
    Controller {
        name: "cert-manager",
        marks: &["cert-manager.io/certificate-name"],
        advice: "correct the Certificate's names and usages if they are at fault, then run \
                 `cmctl renew -n {namespace} {value}`",
    },
    Controller {
        name: "cert-manager's cainjector",
        marks: &["cert-manager.io/inject-ca-from", INJECT_FROM_SECRET],
        advice: "it copies the CA from {value}; see that the pods' certificate is from that CA, then run \
                 `kubectl -n cert-manager rollout restart deployment/cert-manager-cainjector`",
    },
    Controller {
        name: "cert-manager's cainjector",
        marks: &["cert-manager.io/inject-apiserver-ca=true"],
        advice: "it copies the API server's CA; see that the pods' certificate is from that CA, then run \
                 `kubectl -n cert-manager rollout restart deployment/cert-manager-cainjector`",
    },
    Controller {
        name: "cert-manager's webhook",
        marks: &["app.kubernetes.io/managed-by=cert-manager-webhook"],
        advice: "run `kubectl -n {namespace} delete secret {name}`, and the webhook makes it again",
    },
    Controller {
        name: "KEDA",
        marks: &["app=keda-operator"],
        advice: "run `kubectl -n {namespace} rollout restart deployment/keda-operator`; its rotator replaces the \
                 certificate and the bundles if they are not valid",
    },
    Controller {
        name: "Istio",
        marks: &["istio.io/rev"],
        advice: "run `kubectl -n istio-system rollout restart deployment -l app=istiod`",
    },
    Controller {
        name: "Kyverno",
        marks: &["cert.kyverno.io/managed-by"],
        advice: "run `kubectl -n {namespace} delete secret {name}`, and Kyverno makes it again",
    },
    Controller {
        name: "Kyverno",
        marks: &["webhook.kyverno.io/managed-by"],
        advice: "run `kubectl -n kyverno rollout restart deployment`, and Kyverno writes it again",
    },
    Controller {
        name: "Gatekeeper",
        marks: &["gatekeeper.sh/system"],
        advice: "run `kubectl -n gatekeeper-system rollout restart deployment/gatekeeper-controller-manager`; its \
                 rotator replaces the certificate and the bundle if they are not valid",
    },
    Controller {
        name: "OpenShift's service CA",
        marks: &["service.beta.openshift.io/originating-service-name"],
        advice: "run `oc -n {namespace} delete secret {name}`, and restart the pods that mount it",
    },
    Controller {
        name: "OpenShift's service CA",
        marks: &["service.beta.openshift.io/inject-cabundle"],
        advice: "`oc get clusteroperator service-ca` shows why it has not injected its CA",
    },
    Controller {
        name: "the Operator Lifecycle Manager",
        marks: &["olm.owner"],
        advice: "delete the operator's serving Secret, and it renews both ends for {value}",
    },
    Controller {
        name: "Kamaji",
        marks: &["kamaji.clastix.io/project"],
        advice: "run `kubectl -n {namespace} annotate --overwrite secret {name} certs.kamaji.clastix.io/rotate=`",
    },
    Controller {
        name: "the cluster's provider",
        marks: &[
            "addonmanager.kubernetes.io/mode=Reconcile",
            "eks.amazonaws.com/component",
        ],
        advice: "update the add-on through the provider, or ask its support",
    },
];

/// For an object that names its controller among its `ownerReferences`. Here `{value}` is that owner.
pub(crate) const OPERATOR: Controller = Controller {
    name: "an operator",
    marks: &[],
    advice: "have the operator of {value} issue it again; most do so when the Secret is deleted",
};

/// These undo a change only at their next run, so kubepki makes it, and says what makes it last.
pub(crate) const DEPLOYERS: &[Controller] = &[
    Controller {
        name: "Argo CD",
        marks: &[
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/instance",
        ],
        advice: "list the field under the Application's ignoreDifferences with RespectIgnoreDifferences=true, or have \
                 cert-manager issue the certificate",
    },
    Controller {
        name: "Flux",
        marks: &[
            "kustomize.toolkit.fluxcd.io/name",
            "helm.toolkit.fluxcd.io/name",
        ],
        advice: "take the value out of the source of {value}, or have cert-manager issue the certificate",
    },
    Controller {
        name: "Helm",
        marks: &["meta.helm.sh/release-name"],
        advice: "have the chart of {value} use the existing Secret, or cert-manager; if it makes a new CA at each \
                 upgrade, restart its pods afterwards",
    },
];
