//! What kubepki knows of a container, however it was described.

use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};

#[derive(Clone, Debug, Default)]
pub(crate) struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<ConfigValue>,
    pub environment: Settings,
    /// A leading `-` marks a file that may be missing.
    pub environment_files: Vec<ConfigValue>,
    /// Some of its variables get their values only when it starts.
    pub has_unknown_variables: bool,
    /// The path inside, then the path on the host.
    pub mounts: Vec<(String, String)>,
    pub volumes: Vec<NamedVolume>,
    /// It takes mounts or settings from another container or file, which kubepki does not follow.
    pub inherits: bool,
    pub working_directory: Option<String>,
    pub pod: Option<PodName>,
}

/// A volume whose files the container engine keeps in a folder of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NamedVolume {
    pub inside: String,
    pub name: String,
    pub sub_path: String,
}

/// As a manifest gives it. The kubelet appends the node's name to that of a static pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PodName {
    pub namespace: String,
    pub name: String,
}

impl Container {
    /// Takes Docker's `SOURCE:INSIDE[:OPTIONS]`.
    pub(super) fn add_volume(&mut self, volume: &str, folder: &str) {
        let mut parts = volume.split(':');
        if let (Some(source), Some(inside)) = (parts.next(), parts.next()) {
            self.add_mount(source, inside, "", folder);
        }
    }

    /// `source` is a volume's name, or a path that may start from `folder`. It replaces an earlier mount at `inside`.
    pub(super) fn add_mount(&mut self, source: &str, inside: &str, sub_path: &str, folder: &str) {
        let inside = path::join("/", inside);
        self.mounts.retain(|(earlier, _)| *earlier != inside);
        self.volumes.retain(|earlier| earlier.inside != inside);
        if let Some(in_home) = source.strip_prefix('~') {
            self.mounts.push((inside, format!("/${{HOME}}{in_home}")));
        } else if source.starts_with(['.', '$']) || source.contains('/') {
            self.mounts.push((inside, path::join(folder, source)));
        } else if !source.is_empty() {
            self.volumes.push(NamedVolume {
                inside,
                name: source.into(),
                sub_path: sub_path.into(),
            });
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

/// Where the host keeps the file that a container with these mounts calls `inside`. `None` if no mount leads there.
pub(crate) fn host_path(mounts: &[(String, String)], inside: &str) -> Option<String> {
    // The deepest mount hides those above it.
    let mut found = None;
    let mut depth = 0;
    for (mount, source) in mounts {
        if mount.len() >= depth
            && let Some(rest) = path::below(inside, mount)
        {
            depth = mount.len();
            found = Some(path::join("/", &format!("{source}{rest}")));
        }
    }
    found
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
