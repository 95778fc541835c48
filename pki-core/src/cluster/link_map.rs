//! Finds a link's counterpart in another list, such as the same cluster's after a plan.

use std::collections::{HashMap, VecDeque};

use super::link::LinkId;

/// A value for each link. Two links have one id where a setting repeats a URL, and each keeps its own value.
pub(crate) struct LinkMap<T>(HashMap<LinkId, VecDeque<T>>);

impl<T> LinkMap<T> {
    /// Removes the first value that is left for `id`.
    pub fn take(&mut self, id: &LinkId) -> Option<T> {
        self.0.get_mut(id)?.pop_front()
    }
}

impl<T> FromIterator<(LinkId, T)> for LinkMap<T> {
    fn from_iter<I: IntoIterator<Item = (LinkId, T)>>(entries: I) -> Self {
        let mut map: HashMap<LinkId, VecDeque<T>> = HashMap::new();
        for (id, value) in entries {
            map.entry(id).or_default().push_back(value);
        }
        LinkMap(map)
    }
}

#[cfg(all(test, feature = "unstable"))]
mod tests {
    use super::*;
    use crate::cluster::Cluster;
    use crate::time::Time;
    use crate::unstable::Sample;
    use crate::x509::KeyAlgorithm;

    #[test]
    fn links_are_found_in_any_order_and_each_only_once() {
        let sample = Sample::kubeadm(
            Time::now(),
            KeyAlgorithm::EcdsaP256,
            "10.0.0.",
            "k8s.test",
            1,
            0,
        )
        .unwrap();
        let snapshot = sample.sources().read().unwrap();
        let links = Cluster::derive(&snapshot).links;
        let (first, last) = (links[0].id(), links[links.len() - 1].id());
        let entries = [
            (first.clone(), 'a'),
            (last.clone(), 'b'),
            (first.clone(), 'c'),
        ];
        let mut map = LinkMap::from_iter(entries);
        let taken = [&last, &first, &first, &first].map(|id| map.take(id));
        assert_eq!(taken, [Some('b'), Some('a'), Some('c'), None]);
    }
}
