//! The programs that make up a cluster.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Component {
    Kubelet,
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Proxy,
    /// etcdctl, Calico and the like, described by etcdctl's flags.
    EtcdClient,
    /// Any other server in a pod, such as a webhook.
    InPod,
}

impl Component {
    pub const SERVERS: [Component; 6] = [
        Component::Kubelet,
        Component::Etcd,
        Component::ApiServer,
        Component::ControllerManager,
        Component::Scheduler,
        Component::Proxy,
    ];

    /// The server whose program has this name.
    pub fn named(name: &str) -> Option<Component> {
        Component::SERVERS
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Component::Kubelet => "kubelet",
            Component::Etcd => "etcd",
            Component::ApiServer => "kube-apiserver",
            Component::ControllerManager => "kube-controller-manager",
            Component::Scheduler => "kube-scheduler",
            Component::Proxy => "kube-proxy",
            Component::EtcdClient => "etcdctl",
            Component::InPod => "server",
        }
    }
}
