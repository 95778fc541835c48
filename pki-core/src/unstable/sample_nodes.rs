//! A cluster laid out as kubeadm does it, held in memory, to break and mend at will.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use crate::config::kubeadm::Topology;
use crate::config::kubeconfig;
use crate::config::path::key_beside;
use crate::config::yaml;
use crate::error::{Error, Result};
use crate::model::Field;
use crate::plan::{IssueOptions, NewCluster};
use crate::snapshot::Content;
use crate::source::Sources;
use crate::text::join;
use crate::time::Time;
use crate::x509::{Authority, Certificate, Host, KeyAlgorithm, PrivateKey, Template, Usage, pem};

pub const PKI: &str = "/etc/kubernetes/pki";
pub const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const KUBELET_DATED: &str = "/var/lib/kubelet/pki/kubelet-client-2025-01-01-00-00-00.pem";

#[derive(Clone, Debug)]
pub struct Sample {
    pub now: Time,
    pub algorithm: KeyAlgorithm,
    /// Each node's files.
    pub nodes: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    authorities: Vec<Authority>,
}

impl Sample {
    pub fn empty(now: Time, algorithm: KeyAlgorithm) -> Sample {
        Sample {
            now,
            algorithm,
            nodes: BTreeMap::new(),
            authorities: Vec::new(),
        }
    }

    /// Control planes `cp1`… at `network` + 11…, and workers `w1`…, all dialling `endpoint`.
    pub fn kubeadm(
        now: Time,
        algorithm: KeyAlgorithm,
        network: &str,
        endpoint: &str,
        control_planes: usize,
        workers: usize,
    ) -> Result<Sample> {
        let mut sample = Sample::empty(now, algorithm);
        let members: Vec<_> = (1..=control_planes)
            .map(|number| (format!("cp{number}"), format!("{network}{}", 10 + number)))
            .collect();
        let mut topology = Topology::default();
        for (node, address) in &members {
            topology.add_etcd_member(node, address)?;
        }
        topology.add_api_name(endpoint)?;
        let options = IssueOptions {
            algorithm,
            ..IssueOptions::at(now)
        };
        let issued = NewCluster::issue(&topology, &options, now.plus_days(-500))?;
        sample.nodes = issued.nodes;
        sample.authorities = issued.authorities;
        for (node, address) in &members {
            sample.manifests(node, address, &members);
        }
        let ca = sample.authorities[0].clone();
        let hosts: String = members
            .iter()
            .map(|(node, address)| format!("{address} {node}\n"))
            .collect();
        let mut nodes: Vec<String> = members.iter().map(|(node, _)| node.clone()).collect();
        nodes.extend((1..=workers).map(|number| format!("w{number}")));
        for node in nodes {
            sample.put(&node, "/etc/hostname", format!("{node}\n"));
            sample.put(&node, "/etc/hosts", format!("127.0.0.1 localhost\n{hosts}"));
            sample.kubelet(&node, endpoint, &ca)?;
        }
        Ok(sample)
    }

    fn manifests(&mut self, node: &str, address: &str, members: &[(String, String)]) {
        let client = url(address, 2379);
        let peer = url(address, 2380);
        let cluster = join(
            members
                .iter()
                .map(|(name, address)| format!("{name}={}", url(address, 2380))),
            ",",
        );
        let etcd = format!(
            "name={node} data-dir=/var/lib/etcd listen-client-urls=https://127.0.0.1:2379,{client} advertise-client-urls={client}
             listen-peer-urls={peer} initial-advertise-peer-urls={peer} initial-cluster={cluster}
             cert-file={PKI}/etcd/server.crt key-file={PKI}/etcd/server.key trusted-ca-file={PKI}/etcd/ca.crt client-cert-auth=true
             peer-cert-file={PKI}/etcd/peer.crt peer-key-file={PKI}/etcd/peer.key peer-trusted-ca-file={PKI}/etcd/ca.crt
             peer-client-cert-auth=true"
        );
        let api = format!(
            "advertise-address={address} authorization-mode=Node,RBAC service-cluster-ip-range=10.96.0.0/12
             tls-cert-file={PKI}/apiserver.crt tls-private-key-file={PKI}/apiserver.key client-ca-file={PKI}/ca.crt
             etcd-servers=https://127.0.0.1:2379 etcd-cafile={PKI}/etcd/ca.crt
             etcd-certfile={PKI}/apiserver-etcd-client.crt etcd-keyfile={PKI}/apiserver-etcd-client.key
             kubelet-client-certificate={PKI}/apiserver-kubelet-client.crt kubelet-client-key={PKI}/apiserver-kubelet-client.key
             proxy-client-cert-file={PKI}/front-proxy-client.crt proxy-client-key-file={PKI}/front-proxy-client.key
             requestheader-client-ca-file={PKI}/front-proxy-ca.crt requestheader-allowed-names=front-proxy-client
             requestheader-username-headers=X-Remote-User service-account-issuer=https://kubernetes.default.svc
             service-account-key-file={PKI}/sa.pub service-account-signing-key-file={PKI}/sa.key"
        );
        let manager = format!(
            "kubeconfig=/etc/kubernetes/controller-manager.conf root-ca-file={PKI}/ca.crt use-service-account-credentials=true
             cluster-signing-cert-file={PKI}/ca.crt cluster-signing-key-file={PKI}/ca.key service-account-private-key-file={PKI}/sa.key"
        );
        let pods = [
            ("etcd", "3.5.21-0", etcd),
            ("kube-apiserver", "v1.34.3", api),
            ("kube-controller-manager", "v1.34.3", manager),
            (
                "kube-scheduler",
                "v1.34.3",
                "kubeconfig=/etc/kubernetes/scheduler.conf".into(),
            ),
        ];
        for (program, tag, flags) in pods {
            self.put(
                node,
                &format!("/etc/kubernetes/manifests/{program}.yaml"),
                Sample::manifest(program, tag, &flags, "/etc/kubernetes"),
            );
        }
    }

    fn kubelet(&mut self, node: &str, endpoint: &str, ca: &Authority) -> Result<()> {
        let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?;
        let template = Template::new(
            &format!("system:node:{node}"),
            &["system:nodes"],
            self.now,
            365,
        )
        .with_usage(Usage::Client);
        self.put(
            node,
            KUBELET_CLIENT,
            ca.issue(&template, key.public_key())?.to_pem() + &key.expose_pem(),
        );
        self.put(node, &format!("{PKI}/ca.crt"), ca.certificate().to_pem());
        self.put(
            node,
            "/etc/kubernetes/kubelet.conf",
            Sample::kubeconfig(
                &url(endpoint, 6443),
                [&ca.certificate().to_pem(), KUBELET_CLIENT, KUBELET_CLIENT],
            ),
        );
        self.put(
            node,
            "/var/lib/kubelet/config.yaml",
            format!("kind: KubeletConfiguration\nauthentication:\n  x509:\n    clientCAFile: {PKI}/ca.crt\n"),
        );
        let unit = "[Service]\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml\n";
        self.put(node, "/etc/systemd/system/kubelet.service", unit);
        Ok(())
    }

    /// `flags` are `name=value`, parted by white space. `folder` is mounted at its own path.
    pub fn manifest(program: &str, tag: &str, flags: &str, folder: &str) -> String {
        let flags: String = flags
            .split_whitespace()
            .map(|flag| format!("    - --{flag}\n"))
            .collect();
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {program}\n  namespace: kube-system\n\
             spec:\n  containers:\n  - command:\n    - {program}\n{flags}    \
             image: registry.k8s.io/{program}:{tag}\n    volumeMounts:\n    - {{name: files, mountPath: {folder}}}\n  \
             volumes:\n  - {{name: files, hostPath: {{path: {folder}}}}}\n"
        )
    }

    /// The CA, certificate and key are each PEM, or a path.
    pub fn kubeconfig(server: &str, values: [&str; 3]) -> String {
        kubeconfig::render(server, "default", values)
    }

    /// A CA made 500 days ago, which [`Sample::reissue`] will know.
    pub fn new_authority(&mut self, name: &str) -> Result<(Authority, PrivateKey)> {
        let key = PrivateKey::generate(self.algorithm)?;
        let ca = Authority::self_signed(
            &Template::new(name, &[], self.now.plus_days(-500), 3650),
            key.clone(),
        )?;
        self.authorities.push(ca.clone());
        Ok((ca, key))
    }

    pub fn leaf(
        &self,
        ca: &Authority,
        (name, groups): (&str, &[&str]),
        usages: &[Usage],
        names: &[&str],
    ) -> Result<(Certificate, PrivateKey)> {
        let mut template = Template::new(name, groups, self.now, 365);
        for name in names {
            template = template.with_name(name);
        }
        for usage in usages {
            template = template.with_usage(*usage);
        }
        let key = PrivateKey::generate(self.algorithm)?;
        Ok((ca.issue(&template, key.public_key())?, key))
    }

    pub fn put(&mut self, node: &str, path: &str, content: impl Into<Vec<u8>>) {
        self.nodes
            .entry(node.into())
            .or_default()
            .insert(path.into(), content.into());
    }

    pub fn put_pair(&mut self, node: &str, path: &str, cert: &Certificate, key: &PrivateKey) {
        self.put(node, path, cert.to_pem());
        self.put(node, &key_beside(path), key.expose_pem());
    }

    pub fn text(&self, node: &str, path: &str) -> String {
        self.nodes
            .get(node)
            .and_then(|files| files.get(path))
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            .unwrap_or_default()
    }

    /// The first certificate of a PEM file, or the client certificate of a kubeconfig.
    pub fn cert(&self, node: &str, path: &str) -> Result<Certificate> {
        let content = Content::new(self.text(node, path));
        let material = content
            .kubeconfig()
            .ok()
            .and_then(|context| context.embedded(Field::Certificate))
            .unwrap_or(content.material());
        material
            .certificates()
            .next()
            .cloned()
            .ok_or_else(|| Error::input(format!("{node}:{path} holds no certificate")))
    }

    /// Signs a certificate again for the same key, by `ca` or else by the CA that signed it.
    pub fn reissue(
        &mut self,
        node: &str,
        path: &str,
        ca: Option<&Authority>,
        template: impl FnOnce(&Certificate) -> Template,
    ) -> Result<()> {
        let old = self.cert(node, path)?;
        let content = Content::new(self.text(node, path));
        let mut known = self.authorities.iter();
        let Some(ca) = ca.or_else(|| known.find(|ca| old.is_issued_by(ca.certificate()))) else {
            return Err(Error::input("its CA is not known"));
        };
        let new = if old.is_self_issued() {
            ca.reissue_self(&template(&old))?.certificate().clone()
        } else {
            ca.issue(&template(&old), old.public_key())?
        };
        let text = match content.kubeconfig() {
            Ok(context) => yaml::replace(
                content.bytes(),
                &[(
                    context.data(Field::Certificate),
                    &pem::to_base64(new.to_pem().as_bytes()),
                )],
            ),
            Err(_) => content
                .text()
                .replacen(&old.to_pem(), &new.to_pem(), 1)
                .into_bytes(),
        };
        self.put(node, path, text);
        Ok(())
    }

    pub fn expire(&mut self, node: &str, path: &str) -> Result<()> {
        let then = self.now.plus_days(-400);
        self.reissue(node, path, None, |old| Template::renewing(old, then, 365))
    }

    /// Starts a leaf when its CA starts, as older kubeadm does, and lets it end in about `days`.
    pub fn backdate(&mut self, node: &str, path: &str, days: i64) -> Result<()> {
        let start = self.authorities[0].certificate().not_before();
        let end = self.now.plus_days(days).plus_seconds(1234);
        self.reissue(node, path, None, |old| {
            let mut template = Template::renewing(old, start, 1);
            template.not_before = start;
            template.not_after = end;
            template
        })
    }

    pub fn drop_name(&mut self, node: &str, path: &str, name: &str) -> Result<()> {
        let now = self.now;
        self.reissue(node, path, None, |old| {
            let mut template = Template::renewing(old, now, 365);
            template.hosts.retain(|host| host.to_string() != name);
            template
        })
    }

    /// Signs a certificate by a new CA of the same name as its own.
    pub fn estrange(&mut self, node: &str, path: &str) -> Result<()> {
        let (namesake, _) =
            self.new_authority(self.cert(node, path)?.issuer_name().common_name())?;
        let now = self.now;
        self.reissue(node, path, Some(&namesake), |old| {
            Template::renewing(old, now, 365)
        })
    }

    pub fn sources(&self) -> Sources {
        let mut sources = Sources::new();
        for (node, files) in &self.nodes {
            sources.add_files(node, files.clone());
        }
        sources
    }

    /// One folder for each node. Files that hold a key are private.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        for (node, files) in &self.nodes {
            let place = |path: &str| folder.join(node).join(&path[1..]);
            for (path, bytes) in files {
                if path != KUBELET_CLIENT {
                    write_file(&place(path), bytes)?;
                    continue;
                }
                write_file(&place(KUBELET_DATED), bytes)?;
                if !place(path).is_symlink() {
                    symlink(KUBELET_DATED, place(path))?;
                }
            }
        }
        Ok(())
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mode = if Content::new(bytes).is_secret() {
        0o600
    } else {
        0o644
    };
    let mut options = fs::OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(mode);
    options.open(path)?.write_all(bytes)
}

fn url(host: &str, port: u16) -> String {
    format!("https://{}", Host::parse(host).with_port(port))
}
