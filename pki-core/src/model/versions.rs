//! The releases of programs, where the caller knows them and the files do not say.

/// What a caller knows of the programs on the nodes. Their rules and their wording depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Versions {
    /// The release of etcd, such as `(3, 4, 23)`. An image's tag comes before it.
    pub etcd: Option<(u32, u32, u32)>,
    /// The release of the Kubernetes components, such as `(1, 31, 0)`. An image's tag comes before it.
    pub kubernetes: Option<(u32, u32, u32)>,
    /// The Go that built them all, such as 19 for Go 1.19. Set it for a distribution's own builds. Otherwise it is
    /// the Go of each upstream release.
    pub go_minor: Option<u8>,
}
