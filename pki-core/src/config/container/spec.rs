//! What kubepki knows of a container, however it was described.

use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};

#[derive(Clone, Debug, Default)]
pub(crate) struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<ConfigValue>,
    pub environment: Settings,
    pub environment_files: Vec<ConfigValue>,
    /// The path inside, then the path on the host.
    pub mounts: Vec<(String, String)>,
    pub working_directory: Option<String>,
    pub pod: Option<PodName>,
}

/// As a manifest gives it. The kubelet appends the node's name to that of a static pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PodName {
    pub namespace: String,
    pub name: String,
}

impl Container {
    /// Takes Docker's `HOST:INSIDE[:OPTIONS]`, with a relative path starting from `folder`. A named volume is passed over.
    pub(super) fn add_volume(&mut self, volume: &str, folder: &str) {
        let mut parts = volume.split(':');
        let (Some(on_host), Some(inside)) = (parts.next(), parts.next()) else {
            return;
        };
        if on_host.starts_with(['/', '.']) {
            self.mounts
                .push((path::join("/", inside), path::join(folder, on_host)));
        }
    }

    /// The image's name without registry or tag.
    pub fn image_name(&self) -> &str {
        let tagged = path::file_name(&self.image);
        tagged.split([':', '@']).next().unwrap_or(tagged)
    }

    /// The version in the image's tag.
    pub fn version(&self) -> Option<(u32, u32, u32)> {
        let without_digest = path::file_name(&self.image).split('@').next()?;
        let (_, tag) = without_digest.split_once(':')?;
        version(tag)
    }
}

/// The major, minor and patch number of `v1.34.3`, `3.5.16-0` and the like. A missing patch number is 0.
fn version(text: &str) -> Option<(u32, u32, u32)> {
    let mut parts = text.trim_start_matches('v').split(['.', '-', '+', '_']);
    let mut next_number = || parts.next()?.parse().ok();
    let major = next_number()?;
    let minor = next_number()?;
    let patch = next_number().unwrap_or(0);
    Some((major, minor, patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_has_a_name_and_may_have_a_version() {
        for (image, expected) in [
            ("registry:5000/k8s/etcd:3.5.16-0", Some((3, 5, 16))),
            ("etcd:v3.6-amd64@sha256:0a", Some((3, 6, 0))),
            ("etcd@sha256:1.2", None),
            ("registry:5000/etcd", None),
            ("etcd:latest", None),
        ] {
            let container = Container {
                image: image.into(),
                ..Container::default()
            };
            assert_eq!(container.image_name(), "etcd");
            assert_eq!(container.version(), expected, "{image}");
        }
    }
}
