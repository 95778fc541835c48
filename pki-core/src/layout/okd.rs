//! OKD and OpenShift 3.11. Its pods hold no TLS flags: all is in two YAML files and `etcd.conf`.

use super::component::Component;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::{Preset, SettingsSyntax};
use super::role::Role;
use super::table::{EMPTY, Layout};
use crate::model::Realm;

const MASTER: &[&str] = &["/etc/origin/master/master-config.yaml"];
const KUBERNETES: Option<(u32, u32, u32)> = Some((1, 11, 0));

const API_SERVER: SettingsSyntax = SettingsSyntax::Yaml(&[
    ("servingInfo.bindAddress", "listen"),
    ("servingInfo.certFile", "tls-cert-file"),
    ("servingInfo.keyFile", "tls-private-key-file"),
    ("servingInfo.clientCA", "client-ca-file"),
    ("servingInfo.namedCertificates", "tls-sni-cert-key"),
    ("etcdClientInfo.urls", "etcd-servers"),
    ("etcdClientInfo.ca", "etcd-cafile"),
    ("etcdClientInfo.certFile", "etcd-certfile"),
    ("etcdClientInfo.keyFile", "etcd-keyfile"),
    ("kubeletClientInfo.ca", "kubelet-certificate-authority"),
    ("kubeletClientInfo.certFile", "kubelet-client-certificate"),
    ("kubeletClientInfo.keyFile", "kubelet-client-key"),
    (
        "aggregatorConfig.proxyClientInfo.certFile",
        "proxy-client-cert-file",
    ),
    (
        "aggregatorConfig.proxyClientInfo.keyFile",
        "proxy-client-key-file",
    ),
    (
        "authConfig.requestHeader.clientCA",
        "requestheader-client-ca-file",
    ),
    (
        "authConfig.requestHeader.clientCommonNames",
        "requestheader-allowed-names",
    ),
    (
        "serviceAccountConfig.publicKeyFiles",
        "service-account-key-file*",
    ),
    (
        "serviceAccountConfig.privateKeyFile",
        "service-account-signing-key-file",
    ),
    ("kubernetesMasterConfig.masterIP", "advertise-address"),
    (
        "kubernetesMasterConfig.servicesSubnet",
        "service-cluster-ip-range",
    ),
]);

const CONTROLLERS: SettingsSyntax = SettingsSyntax::Yaml(&[
    ("masterClients.openshiftLoopbackKubeConfig", "kubeconfig"),
    ("serviceAccountConfig.masterCA", "root-ca-file"),
    (
        "kubernetesMasterConfig.controllerArguments.cluster-signing-cert-file",
        "cluster-signing-cert-file",
    ),
    (
        "kubernetesMasterConfig.controllerArguments.cluster-signing-key-file",
        "cluster-signing-key-file",
    ),
]);

const NODE: SettingsSyntax = SettingsSyntax::Yaml(&[
    ("masterKubeConfig", "kubeconfig"),
    ("nodeName", "hostname-override"),
    ("nodeIP", "node-ip"),
    ("servingInfo.certFile", "tls-cert-file"),
    ("servingInfo.keyFile", "tls-private-key-file"),
    ("servingInfo.clientCA", "client-ca-file"),
    (
        "kubeletArguments.bootstrap-kubeconfig",
        "bootstrap-kubeconfig",
    ),
    ("kubeletArguments.cert-dir", "cert-dir"),
]);

pub(super) static LAYOUT: Layout = Layout {
    name: "OKD 3.11",
    markers: &[
        MASTER[0],
        "{node-config}",
        "/etc/origin/node/bootstrap.kubeconfig",
        "/etc/etcd/ca/openssl.cnf",
    ],
    variables: &[("{node-config}", "/etc/origin/node/node-config.yaml")],
    folders: &["/etc/origin/master", "/etc/origin/node"],
    presets: &[
        Preset {
            version: KUBERNETES,
            ..Preset::new(Component::ApiServer, MASTER, "")
        }
        .reading(API_SERVER)
        .restarted_by("master-restart api"),
        Preset {
            version: KUBERNETES,
            ..Preset::new(Component::ControllerManager, MASTER, "")
        }
        .reading(CONTROLLERS)
        .restarted_by("master-restart controllers"),
        Preset {
            version: KUBERNETES,
            ..Preset::new(
                Component::Kubelet,
                &[
                    "{node-config}",
                    "/etc/origin/node/bootstrap-node-config.yaml",
                ],
                "rotate-server-certificates=true anonymous-auth=false",
            )
        }
        .reading(NODE)
        .restarted_by("systemctl restart origin-node || systemctl restart atomic-openshift-node"),
        Preset {
            version: Some((3, 2, 22)),
            ..Preset::new(
                Component::Etcd,
                &["/etc/origin/node/pods/etcd.yaml"],
                "environment-file=/etc/etcd/etcd.conf",
            )
        }
        .restarted_by("master-restart etcd"),
    ],
    kubeconfigs: &[("/etc/origin/master/admin.kubeconfig", Role::Admin)],
    loose: &[
        ("master-config.yaml", "/etc/origin/master"),
        ("master/master-config.yaml", "/etc/origin"),
    ],
    subjects: &[
        (
            Role::Admin,
            "system:admin",
            &["system:cluster-admins", "system:masters"],
        ),
        (
            Role::ControllerManager,
            "system:openshift-master",
            &["system:masters", "system:openshift-master"],
        ),
        (
            Role::ApiKubeletClient,
            "system:openshift-node-admin",
            &["system:node-admins"],
        ),
        (Role::ApiEtcdClient, "{node}", &[]),
        (Role::FrontProxyClient, "aggregator-front-proxy", &[]),
    ],
    shared_keys: &[Role::Admin, Role::ApiKubeletClient, Role::FrontProxyClient],
    owner: Owner {
        procedures: &[
            (
                Scope::Ca(Realm::Etcd),
                "ansible-playbook playbooks/openshift-etcd/redeploy-ca.yml",
            ),
            (
                Scope::Ca(Realm::FrontProxy),
                "ansible-playbook playbooks/openshift-master/redeploy-certificates.yml",
            ),
            (
                Scope::TokenKey,
                "openshift-ansible has no playbook for it; those for certificates keep this key",
            ),
            (
                Scope::AllAuthorities,
                "ansible-playbook playbooks/openshift-master/redeploy-openshift-ca.yml",
            ),
        ],
        api_names_in: Some(
            "openshift_master_cluster_hostname or openshift_master_cluster_public_hostname in the inventory",
        ),
        ..NO_OWNER
    },
    ..EMPTY
};
